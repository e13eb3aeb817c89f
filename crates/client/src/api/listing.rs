//! Fetches every page of a list of jobs, decoding one page while the next is fetched.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::task::JoinHandle;
use turno_model::ids::{JobId, JobSelector};
use turno_model::interned::Interner;
use turno_model::limits::PAGE_JOBS_MAX;
use turno_model::routes::{self, ApiRequest, NoBody};
use turno_model::submission::JobFilter;
use turno_model::summary::{JobSummary, SummaryPage};
use turno_model::view::{JobPage, JobView};

use crate::address::Address;
use crate::retry::RetryPolicy::Brief;
use crate::transport::{Call, parse_json};
use crate::{Client, Error};

// A round trip on a local socket is cheap. Pages there are small, so that the head and the client
// work at the same time and reuse their memory.
const LOCAL_PAGE_JOBS: usize = 500;
const LOCAL_PAGE_SUMMARIES: usize = 1500;

/// The size of the filters in one URL. Web servers in front of the head commonly allow 8 KiB.
const FILTER_BYTES_MAX: usize = 7000;

/// The query parameters of a request, each with its list of values.
type Parameters = Vec<(&'static str, Vec<String>)>;

/// Selects the jobs to list.
#[derive(Default)]
pub struct JobQuery {
    pub filter: JobFilter,
    /// Includes the jobs that ended within this many seconds.
    pub ended_within_s: Option<i64>,
}

/// The part of a page that says where the next page starts.
#[derive(Deserialize)]
struct NextPage {
    next: Option<JobId>,
}

impl JobQuery {
    /// Returns the query parameters that have a value.
    fn parameters(&self) -> Parameters {
        let filter = &self.filter;
        let ids = JobSelector::merge(&filter.ids);
        let states = filter.states.iter().map(|state| state.as_str().to_owned());
        let ended_within_s = self.ended_within_s.iter().map(ToString::to_string);
        let mut parameters = vec![
            ("id", ids.iter().map(ToString::to_string).collect()),
            ("state", states.collect()),
            ("user", filter.users.clone()),
            ("name", filter.names.clone()),
            ("name_part", filter.name_part.iter().cloned().collect()),
            ("partition", filter.partitions.clone()),
            ("account", filter.accounts.clone()),
            ("node", filter.nodes.clone()),
            ("qos", filter.qos.clone()),
            ("reservation", filter.reservations.clone()),
            ("ended_within_s", ended_within_s.collect()),
        ];
        parameters.retain(|(_, values)| !values.is_empty());
        parameters
    }
}

fn encoded_length(values: &[String]) -> usize {
    routes::percent_encode(values.join(",")).len()
}

/// Halves the longest list until every part fits in a URL. Together the parts select the same jobs,
/// but a job may be selected by several.
fn split_to_fit(mut parameters: Parameters) -> Vec<Parameters> {
    let length: usize = parameters
        .iter()
        .map(|(_, list)| encoded_length(list))
        .sum();
    let longest = (0..parameters.len())
        .filter(|&position| parameters[position].1.len() > 1)
        .max_by_key(|&position| encoded_length(&parameters[position].1));
    let Some(longest) = longest.filter(|_| length > FILTER_BYTES_MAX) else {
        return vec![parameters];
    };

    let list = &mut parameters[longest].1;
    let second_half = list.split_off(list.len() / 2);
    let mut second = parameters.clone();
    second[longest].1 = second_half;
    [split_to_fit(parameters), split_to_fit(second)].concat()
}

/// Drops the jobs that an earlier part of a split query has returned.
struct Duplicates(Option<Mutex<HashSet<JobId>>>);

impl Duplicates {
    fn among(parts: &[Parameters]) -> Self {
        Self((parts.len() > 1).then(Mutex::default))
    }

    fn remove<T>(&self, jobs: &mut Vec<T>, id_of: fn(&T) -> JobId) {
        if let Some(seen) = &self.0 {
            let mut seen = seen.lock().unwrap_or_else(PoisonError::into_inner);
            jobs.retain(|job| seen.insert(id_of(job)));
        }
    }
}

impl Client {
    /// Returns all jobs that match `query`.
    pub async fn jobs(&self, query: &JobQuery) -> Result<Vec<JobView>, Error> {
        self.jobs_as(query, |jobs| jobs).await
    }

    /// Passes each page of the matching jobs to `convert`, and returns all its results.
    pub async fn jobs_as<T: Send + 'static>(
        &self,
        query: &JobQuery,
        convert: impl Fn(Vec<JobView>) -> Vec<T> + Send + Sync + 'static,
    ) -> Result<Vec<T>, Error> {
        let parts = split_to_fit(query.parameters());
        let duplicates = Duplicates::among(&parts);
        // Each task of an array arrives with a copy of the arguments. Sharing them saves memory.
        let arguments = Mutex::new(Interner::default());
        let convert_page = move |mut page: JobPage| {
            duplicates.remove(&mut page.jobs, |job| job.id);
            let tasks = page.jobs.iter_mut().filter(|job| job.array.is_some());
            for details in tasks.filter_map(|job| job.details.as_mut()) {
                let mut arguments = arguments.lock().unwrap_or_else(PoisonError::into_inner);
                arguments.intern(&mut details.argv);
            }
            convert(page.jobs)
        };
        self.fetch_pages(routes::list_jobs, LOCAL_PAGE_JOBS, &parts, convert_page)
            .await
    }

    /// Does the same as [`Self::jobs_as`], with the smaller summaries of the jobs.
    pub async fn summaries_as<T: Send + 'static>(
        &self,
        query: &JobQuery,
        convert: impl Fn(Vec<JobSummary>) -> Vec<T> + Send + Sync + 'static,
    ) -> Result<Vec<T>, Error> {
        let route = routes::list_job_summaries;
        let parts = split_to_fit(query.parameters());
        let duplicates = Duplicates::among(&parts);
        let convert_page = move |mut page: SummaryPage| {
            duplicates.remove(&mut page.jobs, |job| job.id);
            convert(page.jobs)
        };
        self.fetch_pages(route, LOCAL_PAGE_SUMMARIES, &parts, convert_page)
            .await
    }

    /// Fetches every page of `route` for each part of a query, and returns what `convert` makes of
    /// them.
    async fn fetch_pages<Page: DeserializeOwned, T: Send + 'static>(
        &self,
        route: fn() -> ApiRequest<NoBody, Page>,
        local_limit: usize,
        parts: &[Parameters],
        convert: impl Fn(Page) -> Vec<T> + Send + Sync + 'static,
    ) -> Result<Vec<T>, Error> {
        let limit = match *self.heads.first() {
            Address::Socket(_) => local_limit,
            _ => PAGE_JOBS_MAX,
        };
        let decode = Arc::new(move |page: Bytes| parse_json(&page).map(&convert));

        let mut items = Vec::new();
        for parameters in parts {
            let pairs: Vec<_> = parameters
                .iter()
                .map(|(name, values)| (*name, values.join(",")))
                .collect();
            let mut after = JobId(0);
            let mut decoding: Option<JoinHandle<Result<Vec<T>, Error>>> = None;
            loop {
                let request = route()
                    .query_pairs(&pairs)
                    .query("limit", limit)
                    .query("after", after);
                let page = self.fetch_bytes(Call::new(request).quick(), Brief).await?;
                let NextPage { next } = parse_json(&page)?;

                if let Some(previous) = decoding.take() {
                    items.extend(previous.await.map_err(Error::lost)??);
                }
                let Some(next) = next else {
                    items.extend(decode(page)?);
                    break;
                };
                after = next;
                let decode = decode.clone();
                decoding = Some(tokio::task::spawn_blocking(move || decode(page)));
            }
        }
        Ok(items)
    }
}
