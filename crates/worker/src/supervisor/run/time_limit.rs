//! Enforces a run's time limit, and sends the warning signal that `--signal` asks for before it.

use std::time::{Duration, Instant};

use turno_model::link::Timing;
use turno_model::outcome::Ending;

use super::Run;

impl Run {
    /// Sets the time limit and the warning, both counted from the run's start.
    pub fn retime(
        &mut self,
        Timing {
            limit_ms, warning, ..
        }: Timing,
    ) {
        let after = |ms| self.began.checked_add(Duration::from_millis(ms));
        let time_limit_at = limit_ms.and_then(after);

        let mut next_warning = None;
        // A guest cannot handle a signal, and would be killed by it.
        if self.process.handles_signals()
            && let Some((ms, signal)) = warning
            && let Some(at) = after(ms)
        {
            // The head repeats a timing after a restart, which must not repeat a warning that was
            // given.
            let was_given = self.warning.is_none()
                && self.time_limit_at == time_limit_at
                && at <= Instant::now();
            if !was_given {
                next_warning = Some((at, signal));
            }
        }

        self.warning = next_warning;
        self.time_limit_at = time_limit_at;
    }

    /// Sends the warning and stops the run, each when its time has come.
    pub(super) fn enforce_time_limit(&mut self, now: Instant) {
        if let Some((_, signal)) = self.warning.take_if(|(at, _)| *at <= now) {
            self.send_signal(signal);
        }
        if self.time_limit_at.take_if(|at| *at <= now).is_some() {
            self.stop(Ending::TimeLimit);
        }
    }
}
