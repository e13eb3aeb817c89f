//! Tests what nodes enforce, and how they join.

mod containment;
mod gpus;
mod image_views;
mod images;
mod joining;
mod limits;
mod link;
mod pilots;
mod shared_gpus;
mod site_scripts;
mod users;
mod vm;
