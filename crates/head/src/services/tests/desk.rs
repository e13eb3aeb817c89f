//! Tests of the help desk.

use serde_json::json;
use turno_model::people::Role;

use super::lab::{Lab, ann, assert_forbidden, bob, body, staff};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_ticket_is_private_and_its_notes_are_for_the_staff() {
    let lab = Lab::start().await;
    let desk = &lab.services().desk;
    let new = body(json!({"subject": "Help", "text": "My job waits."}));
    let id = desk
        .open_ticket(&ann(), true, None, new)
        .await
        .unwrap()
        .ticket
        .id;
    let note = || body(json!({"text": "Again?", "internal": true}));

    assert_forbidden(desk.ticket(&bob(), id).await);
    assert_forbidden(desk.reply(&ann(), id, None, note()).await);
    let for_staff = desk
        .reply(&staff(Role::Support), id, None, note())
        .await
        .unwrap();
    assert!(for_staff.messages.iter().any(|message| message.internal));
    let for_requester = desk.ticket(&ann(), id).await.unwrap();
    assert!(
        !for_requester
            .messages
            .iter()
            .any(|message| message.internal)
    );
}
