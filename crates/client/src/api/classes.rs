//! Calls about classes.

use turno_model::people::{ClassChange, ClassView};
use turno_model::routes;

use crate::retry::RetryPolicy::{Brief, Unsent};
use crate::{Client, Error};

impl Client {
    /// Returns the classes that the caller may see.
    pub async fn classes(&self) -> Result<Vec<ClassView>, Error> {
        self.get(routes::list_classes()).await
    }

    /// Returns a class, with what its members have used.
    pub async fn class(&self, name: &str) -> Result<ClassView, Error> {
        self.get(routes::get_class(name)).await
    }

    pub async fn add_class(&self, class: &ClassChange) -> Result<ClassView, Error> {
        self.post(routes::add_class(), class).await
    }

    pub async fn change_class(&self, name: &str, change: &ClassChange) -> Result<ClassView, Error> {
        self.call_with(routes::change_class(name), change, Brief)
            .await
    }

    pub async fn end_class(&self, name: &str) -> Result<ClassView, Error> {
        self.call(routes::end_class(name), Unsent).await
    }

    /// Accepts the caller's invitation to a class.
    pub async fn join_class(&self, name: &str) -> Result<ClassView, Error> {
        self.call(routes::join_class(name), Brief).await
    }

    pub async fn remove_class_member(&self, name: &str, user: &str) -> Result<(), Error> {
        self.execute(routes::remove_class_member(name, user), Unsent)
            .await
    }
}
