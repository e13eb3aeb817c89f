//! Checks a person's disk use and uploads against the limits on disk space and files.

use jiff::Timestamp;
use turno_model::files::DiskAmount;
use turno_model::policy::{Measure, Rule, Violation};
use turno_model::text;
use turno_slurm::time;

use crate::limits::{Limit, MeasureFormat};
use crate::{PolicySnapshot, Subject};

impl PolicySnapshot {
    /// Returns each disk limit that the person's last measured use exceeds, with its rule.
    pub fn disk_excesses<'a>(
        &'a self,
        subject: Subject<'a>,
        now: Timestamp,
    ) -> impl Iterator<Item = (&'a Rule, Violation)> {
        self.limits(subject, now).filter_map(move |limit| {
            let used = subject.person?.disk.as_ref()?.amount(limit.measure)?;
            if used <= limit.max {
                return None;
            }

            let used = limit.measure.show(used);
            let max = limit.measure.show(limit.max);
            let cause = format!(
                "{used} are in use, and the limit is {max}; delete some, and run \
                 `turno user measure`"
            );
            let violation = Violation {
                limit: Some(limit.measure),
                ..limit.rule.violation(cause)
            };
            Some((limit.rule, violation))
        })
    }

    /// Returns a disk limit that the person has exceeded for longer than its rule's grace period.
    pub(crate) fn overdue_disk_violation(
        &self,
        subject: Subject,
        now: Timestamp,
    ) -> Option<Violation> {
        let person = subject.person?;
        let over_since = person.disk.as_ref()?.over_since?;
        let over_for_s = time::seconds_between(over_since, now);
        let (_, violation) = self
            .disk_excesses(self.subject_of(person), now)
            .find(|(rule, _)| over_for_s >= rule.grace_s)?;
        Some(violation)
    }

    /// Returns how much more the person may store, or `None` if no rule limits it.
    pub fn disk_quota_left(&self, subject: Subject, now: Timestamp) -> Option<DiskAmount> {
        self.left_under_each_limit(subject, now)
            .map(|(_, left)| left)
            .reduce(DiskAmount::min_each)
    }

    /// Returns the violation if an upload of this size would exceed a disk limit.
    pub fn upload_excess(
        &self,
        subject: Subject,
        upload: DiskAmount,
        now: Timestamp,
    ) -> Option<Violation> {
        let (limit, left) = self
            .left_under_each_limit(subject, now)
            .find(|(_, left)| !upload.fits_in(*left))?;

        let max = limit.measure.show(limit.max);
        let left = match limit.measure {
            Measure::DiskSpace => text::size(left.bytes as usize),
            _ => text::count(left.files, "file"),
        };
        let violation = limit.rule.violation(format!(
            "the upload has at least {upload}, and your limit of {max} leaves {left}; upload \
             less, or make room with `turno uploads`, or delete files and run `turno user measure`"
        ));
        Some(Violation {
            limit: Some(limit.measure),
            ..violation
        })
    }

    /// Returns each disk limit with what it leaves, by the last measurement and the uploads since.
    fn left_under_each_limit<'a>(
        &'a self,
        subject: Subject<'a>,
        now: Timestamp,
    ) -> impl Iterator<Item = (Limit<'a>, DiskAmount)> {
        let used = match subject.person.and_then(|person| person.disk.as_ref()) {
            Some(disk) => DiskAmount {
                bytes: disk.bytes,
                files: disk.files,
            },
            None => DiskAmount::default(),
        };
        self.limits(subject, now).filter_map(move |limit| {
            let mut allowed = DiskAmount::UNLIMITED;
            match limit.measure {
                Measure::DiskSpace => allowed.bytes = (limit.max * f64::from(1 << 20)) as u64,
                Measure::DiskFiles => allowed.files = limit.max as u64,
                _ => return None,
            }
            Some((limit, allowed.minus(used)))
        })
    }
}
