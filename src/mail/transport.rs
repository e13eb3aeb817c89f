//! Hands one letter to an SMTP server, or puts it in a Maildir.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use lettre::address::Envelope;
use lettre::message::Mailbox;
use lettre::transport::smtp::client::{Certificate, Tls, TlsParameters};
use lettre::{Address, AsyncSmtpTransport, AsyncTransport, Tokio1Executor};

use super::{Blame, Failure};
use crate::model::config::{MailConfig, SmtpConfig, SmtpSecurity};
use crate::os;
use crate::store::Letter;

const DELIVERY_TIME_MAX: Duration = Duration::from_secs(60);

pub enum Transport {
    Smtp { server: Box<AsyncSmtpTransport<Tokio1Executor>>, sender: Address },
    Maildir(PathBuf),
}

fn tls(config: &SmtpConfig) -> anyhow::Result<Tls> {
    let wrap = match config.security {
        SmtpSecurity::None => return Ok(Tls::None),
        SmtpSecurity::Offered => Tls::Opportunistic,
        SmtpSecurity::StartTls => Tls::Required,
        SmtpSecurity::Tls => Tls::Wrapper,
    };
    // A mail server on this machine usually has a certificate of its own making, and nothing
    // stands between us that a check could keep out.
    let unchecked = config.security == SmtpSecurity::Offered
        && config.ca_file.is_none()
        && crate::os::outside::is_loopback(&config.host);
    let mut parameters = TlsParameters::builder(config.host.clone()).dangerous_accept_invalid_certs(unchecked);
    if let Some(file) = &config.ca_file {
        let read = || anyhow::Ok(Certificate::from_pem(&fs::read(file)?)?);
        let certificate = read().with_context(|| format!("cannot read the certificates in {}", file.display()))?;
        parameters = parameters.add_root_certificate(certificate);
    }
    Ok(wrap(parameters.build_rustls()?))
}

impl Transport {
    pub fn new(config: &MailConfig, maildir: &Path) -> anyhow::Result<Self> {
        let Some(smtp) = &config.smtp else {
            for folder in ["", "tmp", "new", "cur"] {
                os::make_folder(&maildir.join(folder), 0o700)?;
            }
            return Ok(Self::Maildir(maildir.to_owned()));
        };
        let mut server =
            AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&smtp.host).port(smtp.port).tls(tls(smtp)?);
        if let Some(login) = &smtp.login {
            server = server.credentials(login.clone().into());
        }
        Ok(Self::Smtp { server: Box::new(server.build()), sender: config.from.parse::<Mailbox>()?.email })
    }

    /// Connects and logs in, and sends nothing.
    pub async fn greet(&self) -> anyhow::Result<()> {
        if let Self::Smtp { server, .. } = self {
            anyhow::ensure!(server.test_connection().await?, "it hung up");
        }
        Ok(())
    }

    pub async fn send(&self, letter: &Letter) -> Result<(), Failure> {
        let failure = |blame, cause: &dyn ToString| Failure { blame, cause: cause.to_string() };
        match self {
            Self::Maildir(folder) => {
                let (folder, letter) = (folder.clone(), letter.clone());
                let written = tokio::task::spawn_blocking(move || write_to_maildir(&folder, &letter)).await;
                written.unwrap_or_else(|e| Err(e.into())).map_err(|e| failure(Blame::Transport, &e))
            }
            Self::Smtp { server, sender } => {
                let to = letter.recipient.parse().map_err(|e| failure(Blame::LetterForGood, &e))?;
                let envelope =
                    Envelope::new(Some(sender.clone()), vec![to]).map_err(|e| failure(Blame::LetterForGood, &e))?;
                let sent = tokio::time::timeout(DELIVERY_TIME_MAX, server.send_raw(&envelope, &letter.message)).await;
                let sent = sent.map_err(|_| failure(Blame::Transport, &"the server does not answer"))?;
                sent.map(drop).map_err(|e| failure(blame(&e), &e))
            }
        }
    }
}

fn blame(error: &lettre::transport::smtp::Error) -> Blame {
    match error.status().map(u16::from) {
        // The library has no other sign that the address is beyond this server.
        None if error.to_string().contains("SMTPUTF8") => Blame::LetterForGood,
        // Bad syntax, whether of the address or of the login.
        Some(500..=504) => Blame::LetterForNow,
        // These concern the session or our login (RFC 5321, RFC 4954), which an admin can mend.
        None | Some(421 | 454 | 521 | 530..=539) => Blame::Transport,
        Some(500..) => Blame::LetterForGood,
        Some(_) => Blame::LetterForNow,
    }
}

/// The file is named after the letter, so that a repeat after a crash replaces it.
fn write_to_maildir(folder: &Path, letter: &Letter) -> std::io::Result<()> {
    let name = format!("{}.turno", letter.id);
    let (draft, new) = (folder.join("tmp").join(&name), folder.join("new"));
    let mut file = fs::File::create(&draft)?;
    file.write_all(String::from_utf8_lossy(&letter.message).replace("\r\n", "\n").as_bytes())?;
    file.sync_data()?;
    fs::rename(draft, new.join(name))?;
    fs::File::open(new)?.sync_all()
}
