//! The template functions that change a page's query, and that show a long list in parts.

use std::collections::BTreeMap;

use minijinja::value::Kwargs;
use minijinja::{Error, State, Value, context};
use turno_model::routes::percent_encode;

/// How many rows of a list one page shows.
const PAGE_ROWS: usize = 100;

/// Returns the current page's URL with some query parameters changed. `none` removes a parameter.
pub fn link(state: &State, changes: Kwargs) -> Result<String, Error> {
    let mut params = current_query(state)?;
    for name in changes.args() {
        match changes.get::<Option<Value>>(name)? {
            Some(value) => params.insert(name.to_owned(), value.to_string()),
            None => params.remove(name),
        };
    }
    Ok(current_url_with(state, params))
}

/// Returns the part of a list that the query parameter `param` selects by its page number.
///
/// The result has `rows`, the positions `first` and `last` among `total`, and the URLs `previous`
/// and `next` where those pages exist.
pub fn paged(state: &State, list: &Value, param: &str) -> Result<Value, Error> {
    let query = current_query(state)?;
    let total = list.len().unwrap_or(0);
    let pages = total.div_ceil(PAGE_ROWS).max(1);
    let wanted = query.get(param).and_then(|number| number.parse().ok());
    let page: usize = wanted.unwrap_or(1).clamp(1, pages);
    let url_of = |page: usize| {
        let mut params = query.clone();
        params.insert(param.to_owned(), page.to_string());
        current_url_with(state, params)
    };

    let skipped = (page - 1) * PAGE_ROWS;
    let rows: Vec<_> = list.try_iter()?.skip(skipped).take(PAGE_ROWS).collect();
    Ok(context! {
        first => skipped + 1,
        last => skipped + rows.len(),
        total,
        rows,
        previous => (page > 1).then(|| url_of(page - 1)),
        next => (page < pages).then(|| url_of(page + 1)),
    })
}

fn current_query(state: &State) -> Result<BTreeMap<String, String>, Error> {
    let query = state.lookup("query").unwrap_or_default();
    let mut params = BTreeMap::new();
    for name in query.try_iter()? {
        let value = query.get_item(&name).unwrap_or_default();
        params.insert(name.to_string(), value.to_string());
    }
    Ok(params)
}

fn current_url_with(state: &State, params: BTreeMap<String, String>) -> String {
    let lookup = |name| state.lookup(name).unwrap_or_default();
    let mut url = format!("{}{}", lookup("base"), lookup("path"));
    let mut separator = '?';
    for (name, value) in params {
        url += &format!(
            "{separator}{}={}",
            percent_encode(name),
            percent_encode(value)
        );
        separator = '&';
    }
    url
}
