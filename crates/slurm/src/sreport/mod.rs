//! The reports of `sreport`.
//!
//! `request` reads the command line. `usage` lays out the reports on the cluster and its users, and
//! `sizes` the one on the sizes of jobs. `amounts` has the resources and the units of time.

mod amounts;
mod request;
mod sizes;
mod usage;

pub use self::amounts::{Amounts, TimeFormat, Tres};
pub use self::request::{Report, Request};
pub use self::sizes::job_sizes;
pub use self::usage::{UserUsage, usage_table};
use crate::sacct_table::{Heading, Style};
use crate::time::Clock;
use crate::{sacct_table, time};

/// The lines of a report, before they are laid out.
pub struct ReportTable {
    pub headings: Vec<Heading>,
    pub rows: Vec<Vec<String>>,
}

impl ReportTable {
    /// Returns the whole report: a banner with its title, period and unit, and then the table.
    pub fn render(self, request: &Request, style: &Style, clock: &Clock) -> String {
        let table = sacct_table::render(style, &self.headings, self.rows);
        if style.no_header {
            return table;
        }

        let rule = "-".repeat(80);
        let last_second = request.end - jiff::SignedDuration::from_secs(1);
        let mut period = format!(
            "{} - {}",
            clock.date(request.start),
            clock.date(last_second)
        );
        if request.report != Report::Utilization {
            period += &format!(
                " ({} secs)",
                time::seconds_between(request.start, request.end)
            );
        }
        let title = request.title();
        let unit = request.unit_lines();
        format!("{rule}\n{title} {period}\n{unit}\n{rule}\n{table}")
    }
}
