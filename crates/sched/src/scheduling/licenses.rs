//! Counts the cluster's licences. A job holds its licences from its start to its end.

use std::collections::BTreeSet;

use turno_model::request::{Amounts, Request};

use crate::Cluster;

/// The licences that running jobs hold.
#[derive(Default)]
pub struct HeldLicenses(Amounts);

impl HeldLicenses {
    pub fn take(&mut self, request: &Request) {
        for (name, count) in &request.licenses {
            *self.0.entry(name.clone()).or_default() += count;
        }
    }

    pub fn give_back(&mut self, request: &Request) {
        for (name, count) in &request.licenses {
            if let Some(held) = self.0.get_mut(name) {
                *held = held.saturating_sub(*count);
            }
        }
    }
}

impl Cluster {
    /// Returns how many of each licence running jobs hold.
    pub fn licenses_in_use(&self) -> &Amounts {
        &self.licenses.0
    }

    fn free_licenses(&self, name: &str) -> u64 {
        let total = self.settings.licenses.get(name).copied().unwrap_or(0);
        total.saturating_sub(self.licenses.0.get(name).copied().unwrap_or(0))
    }

    /// Returns how many jobs with this request the free licences would let start.
    pub(crate) fn jobs_licensed(&self, request: &Request) -> u32 {
        let jobs = request
            .licenses
            .iter()
            .map(|(name, count)| self.free_licenses(name) / count);
        jobs.fold(u32::MAX.into(), u64::min) as u32
    }

    /// Returns the names of the licences of which too few are free for the request.
    pub(crate) fn missing_licenses<'a>(
        &'a self,
        request: &'a Request,
    ) -> impl Iterator<Item = &'a String> {
        request
            .licenses
            .iter()
            .filter(|(name, count)| self.free_licenses(name) < **count)
            .map(|(name, _)| name)
    }
}

/// The licences that jobs earlier in a pass wait for. Later jobs must leave those alone, or a job
/// that needs many would wait for ever.
#[derive(Default)]
pub struct AwaitedLicenses(BTreeSet<String>);

impl AwaitedLicenses {
    /// Returns whether the job must wait for a licence, and keeps later jobs from those it lacks.
    ///
    /// A job that could not start even with its licences keeps none, which `could_start` tells.
    pub fn must_wait(
        &mut self,
        cluster: &Cluster,
        request: &Request,
        could_start: impl FnOnce() -> bool,
    ) -> bool {
        if request.licenses.keys().any(|name| self.0.contains(name)) {
            return true;
        }
        if cluster.jobs_licensed(request) > 0 {
            return false;
        }
        let totals = &cluster.settings.licenses;
        let mut wanted = request.licenses.iter();
        if wanted.all(|(name, count)| totals.get(name) >= Some(count)) && could_start() {
            self.0.extend(cluster.missing_licenses(request).cloned());
        }
        true
    }
}
