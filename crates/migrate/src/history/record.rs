//! The fields that are read from `sacct`, and the parsing of their values.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use turno_model::array::Indices;
use turno_model::limits::LABEL_BYTES_MAX;
use turno_model::outcome::{Ending, Outcome};
use turno_model::text;

/// Declares the fields with their names in `sacct`.
macro_rules! fields {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy)]
        pub enum Field { $($variant),* }
        pub const FIELD_NAMES: &[&str] = &[$($name),*];
    };
}

fields! {
    JobIdRaw = "JobIDRaw",
    JobId = "JobID",
    Name = "JobName",
    User = "User",
    Uid = "UID",
    Account = "Account",
    Partition = "Partition",
    Qos = "QOS",
    Reservation = "Reservation",
    State = "State",
    ExitCode = "ExitCode",
    DerivedExitCode = "DerivedExitCode",
    Submit = "Submit",
    Eligible = "Eligible",
    Start = "Start",
    End = "End",
    Suspended = "Suspended",
    TimeLimit = "Timelimit",
    NodeList = "NodeList",
    Cpus = "NCPUS",
    Tasks = "NTasks",
    RequestedTres = "ReqTRES",
    AllocatedTres = "AllocTRES",
    UserCpu = "UserCPU",
    SystemCpu = "SystemCPU",
    MaxRss = "MaxRSS",
    MaxRssNode = "MaxRSSNode",
    MaxRssTask = "MaxRSSTask",
    Comment = "Comment",
    TotalUsage = "TRESUsageInTot",
    WorkDir = "WorkDir",
    Constraints = "Constraints",
    SubmitLine = "SubmitLine",
    StdOut = "StdOut",
    StdErr = "StdErr",
}

/// Every version of `sacct` has the fields before this position. The others came later.
pub const REQUIRED_FIELDS: usize = Field::TotalUsage as usize;

/// One line of `sacct`: a run of a job, or one of its steps.
pub struct Row<'a>(Vec<&'a [u8]>);

impl<'a> Row<'a> {
    /// Splits a row whose fields each end with a zero byte.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes.split(|byte| *byte == 0).collect())
    }

    pub fn bytes(&self, field: Field) -> &'a [u8] {
        self.0.get(field as usize).copied().unwrap_or_default()
    }

    pub fn text(&self, field: Field) -> Cow<'a, str> {
        String::from_utf8_lossy(self.bytes(field))
    }

    /// Returns a text that a user chose, as one line of limited length. An empty one is `None`.
    pub fn label(&self, field: Field) -> Option<String> {
        let value = self.text(field);
        let label = text::printable(&text::shorten(&value, LABEL_BYTES_MAX)).into_owned();
        (!label.is_empty()).then_some(label)
    }

    /// Returns `None` for `Unknown`, `None` and the like.
    pub fn time(&self, field: Field) -> Option<Timestamp> {
        let value = self.text(field);
        match value.parse::<u32>() {
            Ok(0) => None,
            Ok(seconds) => Timestamp::from_second(seconds.into()).ok(),
            // A build of Slurm may ignore `SLURM_TIME_FORMAT`.
            Err(_) => TimeZone::UTC
                .to_timestamp(value.parse::<DateTime>().ok()?)
                .ok(),
        }
    }

    /// Parses `[DAYS-][HOURS:]MINUTES:SECONDS[.FRACTION]` into milliseconds.
    pub fn duration_ms(&self, field: Field) -> Option<u64> {
        let value = self.text(field);
        let (days, clock) = value.split_once('-').unwrap_or(("0", &value));
        let mut seconds = 0.0;
        for part in clock.split(':') {
            seconds = seconds * 60.0 + part.parse::<f64>().ok()?;
        }
        seconds += days.parse::<f64>().ok()? * 24.0 * 3600.0;
        Some((seconds * 1000.0).round() as u64)
    }

    /// Parses `CODE:SIGNAL`.
    pub fn exit_code(&self, field: Field) -> (u8, u8) {
        let value = self.text(field);
        let (code, signal) = value.split_once(':').unwrap_or_default();
        (code.parse().unwrap_or(0), signal.parse().unwrap_or(0))
    }

    /// Returns the state's first word, as in `CANCELLED by 1000`.
    pub fn state(&self) -> String {
        let value = self.text(Field::State);
        value
            .split([' ', '+'])
            .next()
            .unwrap_or_default()
            .to_owned()
    }

    /// Returns an outcome with the row's state and exit code, or `None` if it has not ended.
    pub fn outcome(&self) -> Option<Outcome> {
        let (mut exit_code, mut signal) = self.exit_code(Field::ExitCode);
        let ending = match self.state().as_str() {
            "COMPLETED" => {
                (exit_code, signal) = (0, 0);
                Ending::Exited
            }
            "FAILED" if (exit_code, signal) == (0, 0) => Ending::NotStarted,
            "FAILED" => Ending::Exited,
            "CANCELLED" | "REVOKED" => Ending::Cancelled,
            "TIMEOUT" => Ending::TimeLimit,
            "OUT_OF_MEMORY" => Ending::OutOfMemory,
            "NODE_FAIL" | "BOOT_FAIL" => Ending::NodeFailed,
            "PREEMPTED" => Ending::Preempted,
            "REQUEUED" | "RESIZING" => Ending::Requeued,
            "DEADLINE" => Ending::Deadline,
            _ => return None,
        };
        Some(Outcome {
            ending,
            signal,
            ..Outcome::exited(exit_code)
        })
    }
}

/// One run of a job, with its steps.
pub struct Run<'a> {
    pub row: Row<'a>,
    pub steps: Vec<Row<'a>>,
    pub uid: u32,
    /// When it was submitted or requeued.
    pub submitted: Timestamp,
    pub ended: Timestamp,
    pub outcome: Outcome,
}

impl<'a> Run<'a> {
    /// Parses a record of the spool. An error names the field that cannot be read.
    pub fn parse(record: &'a [u8]) -> Result<Self, String> {
        let fields = Row::new(record).0;
        let mut rows = fields
            .chunks_exact(FIELD_NAMES.len())
            .map(|fields| Row(fields.to_vec()));
        let row = rows.next().unwrap_or(Row(Vec::new()));
        let invalid = |field: Field| format!("{}={}", FIELD_NAMES[field as usize], row.text(field));
        let time = |field| row.time(field).ok_or_else(|| invalid(field));

        let uid = row.text(Field::Uid).parse();
        Ok(Self {
            uid: uid.map_err(|_| invalid(Field::Uid))?,
            submitted: time(Field::Submit)?,
            ended: time(Field::End)?,
            outcome: row.outcome().ok_or_else(|| invalid(Field::State))?,
            steps: rows.collect(),
            row,
        })
    }

    /// Returns the array's id and the run's tasks, from an id like `12_3` or `12_[4-9%2]`. It is
    /// `None` for any other job, and for an index that is too high for turno.
    pub fn array_tasks(&self) -> Option<(i64, Indices)> {
        let label = self.row.text(Field::JobId);
        let (id, tasks) = label.split_once('_')?;
        let tasks = tasks.trim_matches(['[', ']']).split('%').next()?;
        Some((id.parse::<u32>().ok()?.into(), tasks.parse().ok()?))
    }

    /// Returns whether a job may well run again after this ending.
    pub fn may_be_requeued(&self) -> bool {
        [Ending::Requeued, Ending::NodeFailed, Ending::Preempted].contains(&self.outcome.ending)
    }

    /// Returns whether this is the next run of the same job, and not a later job that got the same
    /// id. Slurm gives a requeued job the time of the requeue as its time of submission.
    pub fn continues(&self, earlier: &Self) -> bool {
        /// Slurm forgets a job some minutes after its end, and can requeue it until then.
        const REQUEUE_DELAY_S_MAX: i64 = 3600;
        let has_same = |field| self.row.bytes(field) == earlier.row.bytes(field);
        let delay_s = self.submitted.as_second() - earlier.ended.as_second();
        let is_alike = has_same(Field::Name) && has_same(Field::WorkDir);

        self.uid == earlier.uid
            && has_same(Field::JobId)
            && delay_s <= REQUEUE_DELAY_S_MAX
            && (earlier.may_be_requeued() || is_alike)
    }
}
