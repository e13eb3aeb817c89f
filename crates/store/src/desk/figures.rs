//! Counts the tickets of a period, and measures how soon the staff answered them.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use futures_util::TryStreamExt;
use jiff::Timestamp;
use sqlx::AssertSqlSafe;
use turno_model::committee::TicketFigures;
use turno_model::ticket::{Message, MessageKind, Ticket, TicketState};

use crate::error::parse_row;
use crate::sql::id_list;
use crate::{Result, Store};

/// The figures of some tickets, while they are being counted.
#[derive(Default)]
struct Tally {
    figures: TicketFigures,
    answer_times_s: Vec<f64>,
}

impl Tally {
    fn add(&mut self, ticket: &Ticket, first_from_staff: Option<Timestamp>) {
        self.figures.opened += 1;
        self.figures.closed += u64::from(ticket.state == TicketState::Closed);

        // Nobody waits for the answer to a ticket that turno or the staff have opened.
        let is_from_user = ticket.cause.is_none() && first_from_staff != Some(ticket.opened);
        if !is_from_user {
            return;
        }
        if let Some(answered) = first_from_staff {
            let time = answered.duration_since(ticket.opened);
            self.answer_times_s.push(time.as_secs_f64());
        } else if ticket.state == TicketState::Open {
            self.figures.unanswered += 1;
        }
    }

    fn into_figures(self) -> TicketFigures {
        let mut times = self.answer_times_s;
        times.sort_by(f64::total_cmp);
        let count = times.len();
        TicketFigures {
            answered: count as u64,
            median_answer_s: (count > 0).then(|| times[(count - 1) / 2].midpoint(times[count / 2])),
            longest_answer_s: times.last().copied(),
            ..self.figures
        }
    }
}

impl Store {
    /// Returns the figures of the tickets that were opened in a period: of all, and of each kind.
    pub async fn ticket_figures(
        &self,
        period: Range<Timestamp>,
    ) -> Result<(TicketFigures, Vec<TicketFigures>)> {
        let mut all = Tally::default();
        let mut by_kind: BTreeMap<&str, Tally> = BTreeMap::new();
        let mut after = 0;
        loop {
            let page = sqlx::query_as(
                "SELECT id, record FROM tickets WHERE id > $1 ORDER BY id LIMIT 500",
            );
            let page: Vec<(i64, String)> = page.bind(after).fetch_all(&self.readers).await?;
            let Some((last_id, _)) = page.last() else {
                break;
            };
            after = *last_id;

            let mut tickets = HashMap::new();
            for (id, record) in page {
                let ticket: Ticket = parse_row("tickets", id, &record)?;
                if period.contains(&ticket.opened) && ticket.merged_into.is_none() {
                    tickets.insert(id, ticket);
                }
            }
            let first_from_staff = self.first_staff_messages(&tickets).await?;
            for (id, ticket) in &tickets {
                let of_kind = by_kind.entry(ticket.kind.name()).or_default();
                of_kind.figures.kind = Some(ticket.kind);
                for tally in [&mut all, of_kind] {
                    tally.add(ticket, first_from_staff.get(id).copied());
                }
            }
        }
        let by_kind = by_kind.into_values().map(Tally::into_figures).collect();
        Ok((all.into_figures(), by_kind))
    }

    /// Returns when a member of the staff first wrote to the requester of each of these tickets.
    async fn first_staff_messages(
        &self,
        tickets: &HashMap<i64, Ticket>,
    ) -> Result<HashMap<i64, Timestamp>> {
        let mut times = HashMap::new();
        if tickets.is_empty() {
            return Ok(times);
        }
        let sql = format!(
            "SELECT id, ticket, record FROM ticket_messages \
             WHERE ticket IN {} AND is_internal = 0 ORDER BY ticket, id",
            id_list(tickets.keys())
        );
        let mut rows = sqlx::query_as::<_, (i64, i64, String)>(AssertSqlSafe(sql))
            .persistent(false)
            .fetch(&self.readers);
        while let Some((id, ticket, record)) = rows.try_next().await? {
            let message: Message = parse_row("ticket_messages", id, &record)?;
            let is_by_staff =
                message.from_staff && message.kind == MessageKind::Text && !message.automatic;
            // A merge can bring in messages that are older than the ticket.
            if is_by_staff && message.at >= tickets[&ticket].opened {
                times.entry(ticket).or_insert(message.at);
            }
        }
        Ok(times)
    }
}
