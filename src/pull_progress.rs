//! Shows how far the nodes have come with a job's image, while `srun` or `salloc` waits for it.

use std::cell::Cell;
use std::mem::discriminant;
use std::time::{Duration, Instant};

use turno_client::Client;
use turno_model::ids::JobId;
use turno_model::image::{ImagePull, PullProgress};
use turno_model::job::StateName;
use turno_model::submission::Submission;
use turno_model::text;

use crate::print;
use crate::session::Session;

const POLL_PERIOD: Duration = Duration::from_millis(500);
/// A job that waits in the queue is asked about less and less often.
const POLL_PERIOD_MAX: Duration = Duration::from_secs(5);
/// The time between two lines about the same phase.
const PRINT_PERIOD: Duration = Duration::from_secs(5);
/// A running job that shows no pull this many times in a row has its image.
const IDLE_POLLS_MAX: u32 = 6;

/// Prints the progress of the pulls for one submission.
pub struct PullWatcher<'a> {
    command: &'a str,
    client: &'a Client,
    /// `None` if there is nothing to print.
    image: Option<&'a str>,
}

impl<'a> PullWatcher<'a> {
    pub fn new(session: &Session<'a>, submission: &'a Submission) -> Self {
        let image = submission.container_image.as_deref();
        Self {
            command: &session.invocation.name,
            client: session.client,
            image: image.filter(|image| !image.is_empty() && !session.command.quiet),
        }
    }

    /// Follows the pulls of a job, or those that one of its steps waits for, and sets `is_running`
    /// once the job has its nodes. It never returns, so that it can be a branch of `select!`.
    pub async fn watch<Never>(
        &self,
        job: JobId,
        step: Option<u32>,
        is_running: &Cell<bool>,
    ) -> Never {
        if let Some(image) = self.image {
            self.print_pulls(image, job, step, is_running).await;
        }
        std::future::pending().await
    }

    async fn print_pulls(
        &self,
        image: &str,
        job: JobId,
        step: Option<u32>,
        is_running: &Cell<bool>,
    ) {
        let mut period = POLL_PERIOD;
        let mut idle_polls = 0;
        let mut last_printed = None;
        while idle_polls < IDLE_POLLS_MAX {
            tokio::time::sleep(period).await;
            let view = self.client.job(job).await;
            let Some(view) = view.ok().filter(|view| view.state != StateName::Pending) else {
                period = (period + POLL_PERIOD).min(POLL_PERIOD_MAX);
                continue;
            };
            period = POLL_PERIOD;
            is_running.set(true);

            let pulls = view.details.unwrap_or_default().image_pulls;
            let is_awaited = |it: &&ImagePull| step.is_none() || [None, step].contains(&it.step);
            let Some(pull) = pulls.iter().find(is_awaited) else {
                idle_polls += 1;
                continue;
            };
            idle_polls = 0;

            let phase = discriminant(&pull.progress);
            let is_due = last_printed.is_none_or(|(last_phase, at): (_, Instant)| {
                last_phase != phase || at.elapsed() >= PRINT_PERIOD
            });
            if is_due {
                print::note(self.command, &describe(image, pull));
                last_printed = Some((phase, Instant::now()));
            }
        }
    }
}

fn describe(image: &str, pull: &ImagePull) -> String {
    let state = match pull.progress {
        PullProgress::Resolving => "reading its manifest".to_owned(),
        PullProgress::Downloading {
            done_bytes,
            total_bytes,
        } => {
            let done = text::size(done_bytes as usize);
            format!("{done} of {}", text::size(total_bytes as usize))
        }
        PullProgress::Unpacking => "unpacking".to_owned(),
    };
    format!("pulling the image {image} on {}: {state}", pull.node)
}
