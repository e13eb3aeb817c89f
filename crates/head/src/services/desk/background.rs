//! Starts the tasks that carry mail and tickets in and out. Each channel has its own, so that an
//! outage of one holds up no other.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use turno_desk::mail::{Transport, imap, run_delivery};
use turno_desk::tickets::rt;
use turno_desk::webhook;
use turno_model::config::Config;
use turno_model::text;
use turno_store::{MAIL_CHANNEL, Store};
use turno_sys::http_client::Server;
use turno_sys::paths::StateDir;

use super::Desk;

const RESTART_PAUSE: Duration = Duration::from_secs(10);

/// Checks that the configuration's mail server, webhooks, mailbox and Request Tracker could be set
/// up. It connects to none of them.
pub fn check_channels(config: &Config, state_dir: &StateDir) -> anyhow::Result<()> {
    Transport::new(&config.mail, state_dir)?;
    let hooks = config.webhooks.iter().map(|hook| &hook.server);
    for endpoint in hooks.chain(config.desk.rt.iter().map(|rt| &rt.server)) {
        Server::new(endpoint)?;
    }
    if let Some(imap) = &config.desk.imap {
        imap::Account::new(imap, &state_dir.database())?;
    }
    Ok(())
}

fn has_same_channels(a: &Config, b: &Config) -> bool {
    (&a.mail, &a.desk, &a.webhooks) == (&b.mail, &b.desk, &b.webhooks)
}

impl Desk {
    pub(in crate::services) async fn start(
        self: &Arc<Self>,
        tasks: &mut JoinSet<()>,
    ) -> anyhow::Result<()> {
        let channels = self.start_channels().await?;
        tasks.spawn(self.clone().mail_jobs_forever());
        tasks.spawn(self.clone().follow_configuration(channels));
        Ok(())
    }

    async fn start_channels(self: &Arc<Self>) -> anyhow::Result<JoinSet<()>> {
        let mut tasks = JoinSet::new();
        self.give_up_on_lost_channels().await?;
        self.start_mail_delivery(&mut tasks)?;
        self.start_webhooks(&mut tasks)?;
        self.start_mailbox(&mut tasks)?;
        self.start_request_tracker(&mut tasks)?;
        Ok(tasks)
    }

    /// Starts the channels again whenever their settings change. Returns if one has crashed, which
    /// stops the head.
    async fn follow_configuration(self: Arc<Self>, mut channels: JoinSet<()>) {
        let mut reconfigurations = self.handle.reconfigurations();
        let mut in_use = self.handle.config();
        loop {
            tokio::select! {
                _ = reconfigurations.changed() => {}
                _ = channels.join_next() => return,
            }
            let config = self.handle.config();
            if has_same_channels(&in_use, &config) {
                continue;
            }
            in_use = config;
            channels.shutdown().await;
            channels = loop {
                match self.start_channels().await {
                    Ok(channels) => break channels,
                    Err(error) => tracing::error!("cannot send or read mail: {error:#}"),
                }
                tokio::time::sleep(RESTART_PAUSE).await;
            };
        }
    }

    /// Returns what a delivery task watches: the store, and the signal to retry.
    fn outbox(&self) -> (Store, watch::Receiver<()>) {
        (self.handle.store.clone(), self.retried.subscribe())
    }

    fn start_mail_delivery(&self, tasks: &mut JoinSet<()>) -> anyhow::Result<()> {
        let transport = Arc::new(Transport::new(&self.handle.config().mail, &self.state_dir)?);
        let handle = self.handle.clone();
        let send = move |mut item| {
            let transport = transport.clone();
            let store = handle.store.clone();
            let readdressed = handle.desk().composer.readdress(&handle.policy(), &item);
            async move {
                if let Some(readdressed) = readdressed {
                    store.readdress_outbox_item(&readdressed).await?;
                    item = readdressed;
                }
                transport.send(&item).await
            }
        };
        tasks.spawn(run_delivery(self.outbox(), MAIL_CHANNEL.to_owned(), send));
        Ok(())
    }

    fn start_webhooks(&self, tasks: &mut JoinSet<()>) -> anyhow::Result<()> {
        for hook in &self.handle.config().webhooks {
            let server = Arc::new(Server::new(&hook.server)?);
            let secret = hook.server.secret.clone();
            let send = move |item| {
                let server = server.clone();
                let secret = secret.clone();
                async move { webhook::send(&server, &secret, item).await }
            };
            tasks.spawn(run_delivery(self.outbox(), webhook::channel(hook), send));
        }
        Ok(())
    }

    fn start_mailbox(self: &Arc<Self>, tasks: &mut JoinSet<()>) -> anyhow::Result<()> {
        let Some(config) = &self.handle.config().desk.imap else {
            return Ok(());
        };
        let account = Arc::new(imap::Account::new(config, &self.state_dir.database())?);
        let what = format!("the mailbox at {}", account.server.name());
        let desk = self.clone();
        let poll = move || {
            let desk = desk.clone();
            let account = account.clone();
            async move {
                desk.read_mailbox(&account)
                    .await
                    .err()
                    .map(|e| text::error_chain(e.as_ref()))
            }
        };
        tasks.spawn(poll_forever(what, config.period_s, poll));
        Ok(())
    }

    fn start_request_tracker(self: &Arc<Self>, tasks: &mut JoinSet<()>) -> anyhow::Result<()> {
        let Some(config) = &self.handle.config().desk.rt else {
            return Ok(());
        };
        let bridge = Arc::new(rt::Bridge::new(
            config,
            self.handle.store.clone(),
            &self.cluster_id,
        )?);
        let what = format!("Request Tracker at {}", bridge.name());

        let desk = self.clone();
        let polled = bridge.clone();
        let poll = move || {
            let desk = desk.clone();
            let bridge = polled.clone();
            async move {
                let polled = bridge
                    .poll(&desk.handle.desk(), &desk.handle.policy())
                    .await;
                polled.err().map(|failure| failure.cause)
            }
        };
        tasks.spawn(poll_forever(what, config.period_s, poll));

        let desk = self.clone();
        let send = move |item| {
            let desk = desk.clone();
            let bridge = bridge.clone();
            async move {
                bridge
                    .deliver(&desk.handle.desk(), &desk.handle.policy(), item)
                    .await
            }
        };
        tasks.spawn(run_delivery(self.outbox(), rt::CHANNEL.to_owned(), send));
        Ok(())
    }
}

/// Calls `poll` once in each period. It returns the text of its failure, if any, and a failure that
/// lasts is logged only once.
async fn poll_forever<F: Future<Output = Option<String>>>(
    what: String,
    period_s: u64,
    poll: impl Fn() -> F,
) {
    let mut last_failure = None;
    loop {
        let failure = poll().await;
        if failure != last_failure {
            match &failure {
                None => tracing::info!("{what} can be read again"),
                Some(cause) => tracing::warn!(
                    "cannot read {what}, and will try again: {}",
                    text::printable(cause)
                ),
            }
            last_failure = failure;
        }
        tokio::time::sleep(Duration::from_secs(period_s)).await;
    }
}
