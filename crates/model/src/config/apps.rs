//! The settings of apps, and the catalogue of those that a site offers.

use std::collections::BTreeMap;

use crate::app::JobPort;
use crate::ids::JobId;

/// The settings of apps.
#[derive(Clone, PartialEq)]
pub struct AppsConfig {
    /// Where browsers reach apps. None if the site has not set that up.
    pub origins: Option<AppOrigins>,
    /// When idle apps are stopped. None means never.
    pub idle: Option<IdleLimits>,
    /// The apps that can be started, by name.
    pub catalog: BTreeMap<String, AppDefinition>,
}

/// How long an app may be idle before its owner is warned, and before it is stopped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IdleLimits {
    pub warn_s: u64,
    pub stop_s: u64,
}

/// How to run one app.
#[derive(Clone, PartialEq)]
pub struct AppDefinition {
    pub title: String,
    pub description: String,
    /// The shell commands that run before the user's environment is entered.
    pub setup: String,
    /// The shell commands that run its server.
    pub command: String,
    pub port: JobPort,
    /// The path that a browser opens first.
    pub path: String,
    /// Its default options, as they would follow `#SBATCH`.
    pub options: String,
}

/// The origins of apps. Each job has a host name of its own, like `job-12.apps.example`.
#[derive(Clone, Debug, PartialEq)]
pub struct AppOrigins {
    pub is_https: bool,
    /// The domain above the host names, in lower case.
    pub domain: String,
    /// None for the scheme's usual port.
    pub port: Option<u16>,
}

impl AppOrigins {
    const LABEL_PREFIX: &str = "job-";

    /// Returns a job's origin, as a browser writes it.
    pub fn of(&self, job: JobId) -> String {
        let scheme = if self.is_https { "https" } else { "http" };
        let origin = format!("{scheme}://{}{job}.{}", Self::LABEL_PREFIX, self.domain);
        match self.port {
            Some(port) => format!("{origin}:{port}"),
            None => origin,
        }
    }

    /// Returns the job whose host name this is.
    pub fn job_at(&self, host: &str) -> Option<JobId> {
        let host = host.to_ascii_lowercase();
        let label = host.strip_suffix(&self.domain)?.strip_suffix('.')?;
        let digits = label.strip_prefix(Self::LABEL_PREFIX)?;
        let job = JobId(digits.parse().ok()?);
        (job.to_string() == digits).then_some(job)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_job_has_exactly_one_host_name() {
        let origins = AppOrigins {
            is_https: true,
            domain: "apps.example".to_owned(),
            port: Some(8443),
        };
        assert_eq!(origins.of(JobId(12)), "https://job-12.apps.example:8443");
        assert_eq!(origins.job_at("JOB-12.Apps.example"), Some(JobId(12)));
        for other in [
            "apps.example",
            "job-012.apps.example",
            "job-+12.apps.example",
            "job-12apps.example",
            "a.job-12.apps.example",
            "job-12.apps.example.org",
        ] {
            assert_eq!(origins.job_at(other), None, "{other}");
        }
    }
}
