//! What registries do that a plain `docker-registry` does not.

use std::sync::Mutex;
use std::sync::mpsc;
use std::time::Duration;

use serde_json::json;
use turno_testing::images::{MANIFEST_TYPE, descriptor, own_architecture};

use super::*;

/// Starts a registry whose answer for the image's first layer is changed.
fn serve_layer_as(
    image: &Image,
    change: impl Fn(Option<&str>, &mut Reply) + Send + Sync + 'static,
) -> Server {
    let image = image.clone();
    Server::start(move |request| {
        let mut reply = image.answer(request);
        if reply.body == image.layers[0] {
            change(request.header("range"), &mut reply);
        }
        reply
    })
}

#[tokio::test]
async fn the_login_goes_only_to_the_token_server_and_the_token_only_to_the_registry() {
    let image = text_image("private");
    let storage = serve(&image);
    let tokens = Server::start(|request| match request.header("authorization") {
        Some(BASIC_LOGIN) => Reply::ok(r#"{"access_token": "key"}"#),
        _ => Reply::status(401),
    });
    let challenge = format!(
        r#"Bearer realm="http://{}/token",service="lab""#,
        tokens.host
    );
    let storage_url = format!("http://{}", storage.host);
    let registry = Server::start(move |request| match request.header("authorization") {
        Some("Bearer key") => {
            Reply::status(307).with_header("Location", &format!("{storage_url}{}", request.path))
        }
        _ => Reply::status(401).with_header("WWW-Authenticate", &challenge),
    });

    let node = Node::new();
    node.assert_refused(
        node.pull(ANN, &name_at(&registry)).await,
        "or it is private",
    );
    node.log_in(ANN, &registry);
    let pulled = node.pull(ANN, &name_at(&registry)).await.unwrap();
    assert_eq!(text_of(&pulled), "private");
    let asked = &tokens.requests()[0].path;
    assert_eq!(
        asked,
        "/token?service=lab&scope=repository%3Alab%2Ftool%3Apull"
    );
    for request in storage.requests() {
        assert_eq!(request.header("authorization"), None);
    }
}

#[tokio::test]
async fn a_server_that_a_registry_redirects_to_cannot_ask_for_the_login() {
    let other = Server::start(|_| Reply::status(401).with_header("WWW-Authenticate", "Basic"));
    let location = format!("http://{}/", other.host);
    let registry = Server::start(move |_| Reply::status(302).with_header("Location", &location));
    let node = Node::new();
    node.log_in(ANN, &registry);

    node.assert_refused(
        node.pull(ANN, &name_at(&registry)).await,
        "or it is private",
    );
    for request in other.requests() {
        assert_eq!(request.header("authorization"), None);
    }
}

#[tokio::test]
async fn an_index_leads_to_this_machine_s_image() {
    let serve_index = |architectures: &[&str]| {
        let image = text_image("fits");
        let mut choices = Vec::new();
        for &architecture in architectures {
            let mut choice = match architecture == own_architecture() {
                true => descriptor(MANIFEST_TYPE, &image.manifest()),
                false => descriptor(MANIFEST_TYPE, b"another"),
            };
            choice["platform"] = json!({"os": "linux", "architecture": architecture});
            choices.push(choice);
        }
        let index = json!({"schemaVersion": 2, "manifests": choices}).to_string();
        Server::start(move |request| {
            let path = &request.path;
            if path.ends_with("latest") || path.ends_with(&digest_of(index.as_bytes())) {
                return Reply::ok(index.clone());
            }
            image.answer(request)
        })
    };

    let node = Node::new();
    let without = serve_index(&["mips", "unknown"]);
    node.assert_refused(node.pull(ANN, &name_at(&without)).await, "node's platform");
    let with = serve_index(&["mips", own_architecture(), "unknown"]);
    assert_eq!(
        text_of(&node.pull(ANN, &name_at(&with)).await.unwrap()),
        "fits"
    );
}

#[tokio::test]
async fn content_with_the_wrong_digest_is_refused() {
    let node = Node::new();
    let image = text_image("right");
    let changed = serve_layer_as(&image, |_, reply| reply.body[20] ^= 1);
    let longer = serve_layer_as(&image, |_, reply| reply.body.push(0));
    let other_manifest = serve(&text_image("wrong"));
    let by_digest = format!("{}@{}", name_at(&other_manifest), image.digest());
    for name in [name_at(&changed), name_at(&longer), by_digest] {
        node.assert_refused(node.pull(ANN, &name).await, "wrong digest");
    }
}

#[tokio::test]
async fn a_download_continues_where_its_connection_broke() {
    let image = text_image("whole");
    let registry = serve_layer_as(&image, |range, reply| match range {
        Some("bytes=10-") => {
            reply.status = 206;
            reply.body.drain(..10);
        }
        _ => reply.breaks_after = Some(10),
    });
    let node = Node::new();
    let pulled = node.pull(ANN, &name_at(&registry)).await.unwrap();
    assert_eq!(text_of(&pulled), "whole");
}

#[tokio::test]
async fn a_registry_that_hangs_or_trickles_fails_all_who_wait_for_it() {
    let (_open, gate) = mpsc::channel::<()>();
    let gate = Mutex::new(gate);
    let silent = Server::start(move |_| {
        _ = gate.lock().unwrap().recv();
        Reply::status(500)
    });
    let image = text_image("slow");
    let pause = Duration::from_millis(200);
    let slow = serve_layer_as(&image, move |_, reply| reply.byte_pause = Some(pause));

    let node = Node::new();
    let names = [name_at(&silent), name_at(&slow)];
    let (unanswered, first, second) = tokio::join!(
        node.pull(ANN, &names[0]),
        node.pull(ANN, &names[1]),
        node.pull(ANN, &names[1]),
    );
    node.assert_refused(unanswered, "does not answer within");
    node.assert_refused(first, "hangs: it delivered less than");
    node.assert_refused(second, "hangs: it delivered less than");
    assert_eq!(slow.downloads_of(&image.layers[0]), 1);
}
