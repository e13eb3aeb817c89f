//! Tickets, with their messages and attachments.

use jiff::Timestamp;
use sea_query::{Expr, ExprTrait, LikeExpr, Query, SelectStatement};
use sqlx::{AnyConnection, AssertSqlSafe, Row};
use turno_model::ids::TicketId;
use turno_model::paging::Paging;
use turno_model::text;
use turno_model::ticket::{
    Attachment, AttachmentUpload, Message, Ticket, TicketCause, TicketFilter, TicketPage,
};

use crate::database::counters::Counter;
use crate::database::transaction::BulkInsert;
use crate::sql::{bind_statement, from_json, literal, paginate, to_json};
use crate::{Result, Store, Transaction};

const SEARCH_WORDS_MAX: usize = 16;
const SEARCH_WORD_BYTES_MAX: usize = 1024;

/// The person for whom tickets are listed, which limits what a search can find.
pub enum TicketViewer<'a> {
    /// A participant, who sees only their own tickets and no internal notes.
    Own(&'a str),
    /// A member of the staff, who sees all tickets, but no notes on those that the named person
    /// requested.
    Staff(Option<&'a str>),
}

/// Reads a ticket. For a merged ticket, it returns the one that it was merged into.
async fn read_ticket(connection: &mut AnyConnection, mut id: TicketId) -> Result<Option<Ticket>> {
    loop {
        let record = sqlx::query_scalar("SELECT record FROM tickets WHERE id = $1")
            .bind(id.0)
            .fetch_optional(&mut *connection)
            .await?;
        let Some(record) = record else {
            return Ok(None);
        };
        let ticket: Ticket = from_json(record)?;
        match ticket.merged_into {
            Some(target) => id = target,
            None => return Ok(Some(ticket)),
        }
    }
}

const LAST_FOR_CAUSE: &str = "SELECT id FROM tickets WHERE cause = $1 ORDER BY id DESC LIMIT 1";

impl Transaction {
    /// Returns a ticket as of this transaction, or the one that it was merged into.
    pub async fn ticket(&mut self, id: TicketId) -> Result<Option<Ticket>> {
        read_ticket(&mut self.sql, id).await
    }

    /// Returns the latest ticket that was opened for this cause.
    pub async fn ticket_for(&mut self, cause: &TicketCause) -> Result<Option<Ticket>> {
        let id = sqlx::query_scalar(LAST_FOR_CAUSE).bind(cause.to_string());
        let Some(id) = id.fetch_optional(&mut *self.sql).await? else {
            return Ok(None);
        };
        self.ticket(TicketId(id)).await
    }

    pub async fn next_ticket_id(&mut self) -> Result<TicketId> {
        let last = Counter::Tickets.last(&mut self.sql).await?;
        Ok(TicketId(last + 1))
    }

    /// Inserts or updates a ticket and its list of participants.
    pub async fn save_ticket(&mut self, ticket: &Ticket) -> Result<()> {
        sqlx::query(
            "INSERT INTO tickets (id, state, kind, requester, assignee, cause, due_ms, record) \
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (id) DO UPDATE SET \
             state = excluded.state, kind = excluded.kind, requester = excluded.requester, \
             assignee = excluded.assignee, cause = excluded.cause, due_ms = excluded.due_ms, \
             record = excluded.record",
        )
        .bind(ticket.id.0)
        .bind(ticket.state.name())
        .bind(ticket.kind.name())
        .bind(ticket.requester.clone())
        .bind(ticket.assignee.clone())
        .bind(ticket.cause.as_ref().map(TicketCause::to_string))
        .bind(ticket.due.map(Timestamp::as_millisecond))
        .bind(to_json(ticket))
        .execute(&mut *self.sql)
        .await?;

        sqlx::query("DELETE FROM ticket_people WHERE ticket = $1")
            .bind(ticket.id.0)
            .execute(&mut *self.sql)
            .await?;
        let insert = BulkInsert {
            table: "ticket_people",
            columns: "ticket, party",
            on_conflict: "ON CONFLICT DO NOTHING",
        };
        let people: Vec<_> = ticket.people().cloned().collect();
        self.insert_rows(insert, &people, |query, party| {
            query.bind(ticket.id.0).bind(party.clone())
        })
        .await
    }

    pub async fn count_messages(&mut self, ticket: TicketId) -> Result<usize> {
        let count = sqlx::query_scalar("SELECT COUNT(*) FROM ticket_messages WHERE ticket = $1")
            .bind(ticket.0);
        let count: i64 = count.fetch_one(&mut *self.sql).await?;
        Ok(count as usize)
    }

    /// Stores a message with its files, and fills in its id and its list of attachments.
    pub async fn add_message(
        &mut self,
        ticket: &Ticket,
        message: &mut Message,
        files: &[AttachmentUpload],
    ) -> Result<()> {
        for AttachmentUpload { name, content } in files {
            let id = self.next_id("attachments").await?;
            sqlx::query("INSERT INTO attachments (id, content) VALUES ($1, $2)")
                .bind(id)
                .bind(content.0.clone())
                .execute(&mut *self.sql)
                .await?;
            message.attachments.push(Attachment {
                id,
                name: name.clone(),
                bytes: content.len(),
            });
        }

        let mut searchable = vec![
            text::fold_case_and_accents(&ticket.subject),
            text::fold_case_and_accents(&message.text),
        ];
        searchable.extend(
            files
                .iter()
                .map(|file| text::fold_case_and_accents(&file.name)),
        );

        message.id = self.next_id("ticket_messages").await?;
        sqlx::query(
            "INSERT INTO ticket_messages (id, ticket, is_internal, words, record) \
             VALUES ($1, $2, $3, $4, $5)",
        )
        .bind(message.id)
        .bind(ticket.id.0)
        .bind(i64::from(message.internal))
        .bind(searchable.join("\n"))
        .bind(to_json(message))
        .execute(&mut *self.sql)
        .await?;
        Ok(())
    }

    /// Moves a ticket's messages and deduplication keys to another ticket, for a merge.
    pub async fn move_messages(&mut self, from: TicketId, to: TicketId) -> Result<()> {
        for table in ["ticket_messages", "marks"] {
            let sql = format!("UPDATE {table} SET ticket = $1 WHERE ticket = $2");
            sqlx::query(AssertSqlSafe(sql))
                .bind(to.0)
                .bind(from.0)
                .execute(&mut *self.sql)
                .await?;
        }
        Ok(())
    }
}

impl Store {
    /// Returns the newest ticket with this cause.
    pub async fn ticket_for(&self, cause: &TicketCause) -> Result<Option<Ticket>> {
        let id = sqlx::query_scalar(LAST_FOR_CAUSE).bind(cause.to_string());
        match id.fetch_optional(&self.readers).await? {
            Some(id) => self.ticket(TicketId(id)).await,
            None => Ok(None),
        }
    }

    /// Returns a ticket, or the one that it was merged into.
    pub async fn ticket(&self, id: TicketId) -> Result<Option<Ticket>> {
        read_ticket(&mut *self.readers.acquire().await?, id).await
    }

    /// Returns all of a ticket's messages in order, including internal notes.
    pub async fn messages(&self, ticket: TicketId) -> Result<Vec<Message>> {
        let query =
            sqlx::query_scalar("SELECT record FROM ticket_messages WHERE ticket = $1 ORDER BY id")
                .bind(ticket.0);
        let records = query.fetch_all(&self.readers).await?;
        records.into_iter().map(from_json).collect()
    }

    /// Returns the content of an attachment.
    pub async fn attachment(&self, id: i64) -> Result<Vec<u8>> {
        let query = sqlx::query_scalar("SELECT content FROM attachments WHERE id = $1").bind(id);
        Ok(query.fetch_one(&self.readers).await?)
    }

    /// Returns one page of the tickets that match a filter and that the viewer may see.
    pub async fn tickets(
        &self,
        filter: &TicketFilter,
        viewer: TicketViewer<'_>,
        paging: Paging,
        now: Timestamp,
    ) -> Result<TicketPage> {
        let mut select = filter_query(filter, &viewer, now);
        paginate(&mut select, "id", paging);

        let mut tickets: Vec<Ticket> = Vec::new();
        for row in bind_statement(&select).fetch_all(&self.readers).await? {
            tickets.push(from_json(row.try_get(0)?)?);
        }
        Ok(TicketPage {
            next: tickets.get(paging.limit - 1).map(|last| last.id.0),
            tickets,
        })
    }
}

/// Builds the query for the records of the tickets that match a filter.
fn filter_query(filter: &TicketFilter, viewer: &TicketViewer, now: Timestamp) -> SelectStatement {
    let mut select = Query::select();
    select.column("record").from("tickets");

    if let Some(state) = filter.state {
        select.and_where(Expr::col("state").eq(state.name()));
    } else if !filter.all {
        select.and_where(Expr::cust("state IN ('open', 'waiting')"));
    }
    if let Some(kind) = filter.kind {
        select.and_where(Expr::col("kind").eq(kind.name()));
    }
    if let Some(assignee) = filter.assignee.as_deref() {
        // An empty name selects the unassigned tickets.
        select.and_where(Expr::cust("COALESCE(assignee, '')").eq(assignee));
    }
    if filter.overdue {
        select.and_where(Expr::col("due_ms").lt(literal(now.as_millisecond())));
    }

    if let TicketViewer::Own(party) = viewer {
        select.and_where(has_participant(party));
    }
    if let Some(user) = &filter.user {
        select.and_where(has_participant(user));
    }

    let search = text::fold_case_and_accents(filter.search.as_deref().unwrap_or_default());
    for word in search.split_whitespace().take(SEARCH_WORDS_MAX) {
        select.and_where(has_message_with(word, viewer));
    }
    select
}

fn has_participant(party: &str) -> Expr {
    let tickets_of_party = Query::select()
        .column("ticket")
        .from("ticket_people")
        .and_where(Expr::col("party").eq(party))
        .take();
    Expr::col("id").in_subquery(tickets_of_party)
}

/// Returns the condition that a ticket has a message which contains the word and which the
/// viewer may read.
fn has_message_with(word: &str, viewer: &TicketViewer) -> Expr {
    let mut messages = Query::select();
    messages
        .expr(literal(1))
        .from("ticket_messages")
        .and_where(Expr::col("ticket").equals(("tickets", "id")));

    let is_public = Expr::col("is_internal").eq(literal(0));
    match *viewer {
        TicketViewer::Own(_) => {
            messages.and_where(is_public);
        }
        TicketViewer::Staff(Some(name)) => {
            let has_other_requester = Expr::cust("COALESCE(requester, '')").ne(name);
            messages.and_where(is_public.or(has_other_requester));
        }
        TicketViewer::Staff(None) => {}
    }

    let escaped = text::shorten(word, SEARCH_WORD_BYTES_MAX)
        .replace('!', "!!")
        .replace('%', "!%")
        .replace('_', "!_");
    let pattern = LikeExpr::new(format!("%{escaped}%")).escape('!');
    messages.and_where(Expr::col("words").like(pattern));
    Expr::exists(messages)
}
