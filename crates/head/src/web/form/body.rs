//! Reads a form from a request's body, within limits of size and time, and checks its CSRF token.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt};
use multer::{Field, Multipart};
use serde_json::Value;
use tokio::time::timeout;
use turno_model::ids::User;
use turno_model::limits::{KIB, MAIL_BYTES_MAX, MIB};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::text;
use turno_model::ticket::AttachmentUpload;

use super::{CSRF_FIELD, Form, TEXT_BYTES_MAX, malformed};
use crate::web::context::RequestContext;
use crate::web::reply::Refill;

/// The size limit of a form from a browser that has not signed in.
const ANONYMOUS_BYTES_MAX: usize = 8 * KIB;
const FIELDS_MAX: usize = 10_000;
/// The time limit for each chunk of a form with files, and for the whole of any other form.
const READ_TIME_MAX: Duration = Duration::from_secs(60);
const DISCARD_TIME_MAX: Duration = Duration::from_secs(20);
/// How much is buffered of a form whose files are dropped.
const TEXT_ONLY_BYTES_MAX: usize = MIB;
/// The field whose files are streamed and not held in memory. It must be the last of its form.
const STREAMED_FIELD: &str = "inputs";

impl Form {
    /// Reads a form. Only a user who has an account may send files.
    ///
    /// A form from one of the portal's pages of an earlier sign-in is refused with its fields.
    pub async fn read(context: &RequestContext, body: Body) -> Result<Self, Refill> {
        let mut form = match (boundary(context), &context.user) {
            (Some(boundary), Some(user)) => read_multipart(context, user, body, boundary).await?,
            _ if context.session.is_some() => read_urlencoded(body, TEXT_BYTES_MAX).await?,
            _ => read_urlencoded(body, ANONYMOUS_BYTES_MAX).await?,
        };
        form.check_origin(context)?;
        if context.check_csrf_token(form.text(CSRF_FIELD)).is_err() {
            form.discard_unread().await;
            let problem = ProblemKind::Conflict.with_detail(
                "this page was from an earlier sign-in, so nothing was done; check the form, and \
                 send it again",
            );
            return Err(Refill {
                problem: (!form.is_called_off()).then_some(problem),
                fields: form.fields_for_refill(),
            });
        }
        form.idempotency_key = form.digest(&context.path_and_query());
        Ok(form)
    }

    /// Reads the text of a form whose sign-in has ended, only to give it back to the browser.
    pub async fn read_for_refill(context: &RequestContext, body: Body) -> Result<Value, Problem> {
        context.count_sign_in_attempt()?;
        let form = match boundary(context) {
            Some(boundary) => {
                let mut form = Form::default();
                // If the files take too long, the fields before them are still kept.
                _ = timeout(DISCARD_TIME_MAX, form.read_text_fields(body, boundary)).await;
                form
            }
            None => read_urlencoded(body, TEXT_BYTES_MAX).await?,
        };
        form.check_origin(context)?;
        Ok(form.fields_for_refill())
    }

    /// Refuses a form that may come from another site. Not even its fields may be shown, because
    /// that site would then have filled in one of the portal's forms.
    fn check_origin(&self, context: &RequestContext) -> Result<(), Problem> {
        if context.is_same_origin() {
            return Ok(());
        }
        context.check_csrf_token(self.text(CSRF_FIELD))
    }

    /// Adds the fields of a multipart body, and drops its files.
    async fn read_text_fields(&mut self, body: Body, boundary: String) -> multer::Result<()> {
        let buffered = BufferedBytes::default();
        let chunks = limit_body(body, buffered.clone(), TEXT_ONLY_BYTES_MAX);
        let mut multipart = Multipart::new(chunks, boundary);
        while let Some(mut field) = multipart.next_field().await? {
            let name = field.name().unwrap_or_default().to_owned();
            let file_name = file_name(&field);
            if file_name.is_empty() {
                self.add_field(&name, &field.text().await?);
                continue;
            }
            self.add_field(&name, &file_name);
            while let Some(chunk) = field.chunk().await? {
                buffered.release(chunk.len());
            }
        }
        Ok(())
    }
}

/// Returns the boundary of a multipart body, or `None` for any other.
fn boundary(context: &RequestContext) -> Option<String> {
    multer::parse_boundary(context.header("content-type")?).ok()
}

async fn read_urlencoded(body: Body, bytes_max: usize) -> Result<Form, Problem> {
    let chunks = limit_body(body, BufferedBytes::default(), bytes_max);
    let bytes = timeout(READ_TIME_MAX, chunks.map_ok(Vec::from).try_concat())
        .await
        .map_err(malformed)?
        .map_err(malformed)?;

    let mut form = Form::default();
    for (name, value) in url::form_urlencoded::parse(&bytes) {
        form.add_field(&name, &value);
    }
    Ok(form)
}

/// Reads a form up to its end, or up to the first of its streamed files.
async fn read_multipart(
    context: &RequestContext,
    user: &User,
    body: Body,
    boundary: String,
) -> Result<Form, Problem> {
    let Some(slot) = context.portal.upload_slots.try_acquire(user.uid) else {
        let detail = "you are sending other files; wait until they have arrived";
        return Err(ProblemKind::TooMany.with_detail(detail));
    };
    let mut form = Form {
        _upload_slot: Some(slot),
        ..Form::default()
    };

    let buffered = BufferedBytes::default();
    let chunks = limit_body(body, buffered.clone(), MAIL_BYTES_MAX);
    let mut multipart = Multipart::new(chunks, boundary);
    for _ in 0..FIELDS_MAX {
        let Some(field) = multipart.next_field().await.map_err(malformed)? else {
            break;
        };
        let name = field.name().unwrap_or_default().to_owned();
        let file_name = file_name(&field);
        if !file_name.is_empty() {
            form.add_field(&name, &file_name);
        }
        if name == STREAMED_FIELD && !file_name.is_empty() {
            form.streamed_files = Some(StreamedFiles {
                first: Some(field),
                rest: multipart,
                buffered,
            });
            break;
        }

        let content = field.bytes().await.map_err(malformed)?;
        if file_name.is_empty() {
            form.add_field(&name, &String::from_utf8_lossy(&content));
        } else {
            form.files.push(AttachmentUpload {
                name: file_name,
                content: Vec::from(content).into(),
            });
        }
        // The token is the first field of every form, so another site's files are not even read.
        form.check_origin(context)?;
    }
    Ok(form)
}

/// Returns a field's file name. Browsers escape three characters in it, and nothing else.
fn file_name(field: &Field) -> String {
    field
        .file_name()
        .unwrap_or_default()
        .replace("%22", "\"")
        .replace("%0D", "\r")
        .replace("%0A", "\n")
}

/// Counts the bytes that have been read from the browser and not yet passed on.
#[derive(Clone, Default)]
struct BufferedBytes(Arc<AtomicUsize>);

impl BufferedBytes {
    /// Adds to the count, and returns the new total.
    fn add(&self, bytes: usize) -> usize {
        self.0.fetch_add(bytes, Ordering::Relaxed) + bytes
    }

    fn release(&self, bytes: usize) {
        self.0.fetch_sub(bytes, Ordering::Relaxed);
    }
}

/// Returns a body's chunks. The stream fails if it stalls, or if over `bytes_max` are buffered.
fn limit_body(
    body: Body,
    buffered: BufferedBytes,
    bytes_max: usize,
) -> impl Stream<Item = io::Result<Bytes>> {
    let state = (body.into_data_stream(), buffered);
    futures_util::stream::try_unfold(state, move |(mut chunks, buffered)| async move {
        // The parser reads for as long as data is ready. Without this pause it would get ahead of
        // the node, and it would report a form that arrives all at once as truncated.
        tokio::task::yield_now().await;
        let Some(chunk) = timeout(READ_TIME_MAX, chunks.next()).await? else {
            return Ok(None);
        };
        let chunk = chunk.map_err(io::Error::other)?;
        if buffered.add(chunk.len()) > bytes_max {
            let limit = text::size(bytes_max);
            let message = format!("it is over the limit of {limit}; send less");
            return Err(io::Error::other(message));
        }
        Ok(Some((chunk, (chunks, buffered))))
    })
}

/// The files at the end of a form, which the browser is still sending.
pub struct StreamedFiles {
    first: Option<Field<'static>>,
    rest: Multipart<'static>,
    buffered: BufferedBytes,
}

impl StreamedFiles {
    /// Returns the name and content of the next file. The previous one must have been dropped.
    pub async fn next(&mut self) -> Result<Option<(String, Body)>, Problem> {
        let field = match self.first.take() {
            Some(first) => Some(first),
            None => self.rest.next_field().await.map_err(malformed)?,
        };
        let Some(field) = field else {
            return Ok(None);
        };

        let name = file_name(&field);
        let buffered = self.buffered.clone();
        let content = field.map_ok(move |chunk| {
            buffered.release(chunk.len());
            chunk
        });
        Ok(Some((name, Body::from_stream(content))))
    }

    /// Reads and drops the remaining files, because a browser reads no response while it sends.
    pub(super) async fn discard(mut self) {
        let read_all = async {
            while let Ok(Some((_, content))) = self.next().await {
                let mut chunks = content.into_data_stream();
                while let Some(Ok(_)) = chunks.next().await {}
            }
        };
        _ = timeout(DISCARD_TIME_MAX, read_all).await;
    }
}
