//! Who gets what the cache has.

use super::*;

fn serve_with_login(image: &Image) -> Server {
    let image = image.clone();
    Server::start(move |request| match request.header("authorization") {
        Some(BASIC_LOGIN) => image.answer(request),
        _ => Reply::status(401).with_header("WWW-Authenticate", "Basic realm=\"lab\""),
    })
}

#[tokio::test]
async fn knowing_the_digests_of_a_private_image_does_not_get_it_from_the_cache() {
    let image = text_image("secret");
    let registry = serve_with_login(&image);
    let node = Node::new();
    node.log_in(ANN, &registry);
    node.pull(ANN, &name_at(&registry)).await.unwrap();

    // This registry claims to have the layer, but has only the documents that name it.
    let claimed = image.clone();
    let own_registry = Server::start(move |request| {
        let mut reply = claimed.answer(request);
        if reply.body == claimed.layers[0] {
            reply.body.fill(0);
        }
        reply
    });
    let archive = image.archive_with(vec![image.configuration()]);
    let attempts = [
        (name_at(&registry), "private"),
        (
            format!("{}@{}", name_at(&registry), image.digest()),
            "private",
        ),
        (name_at(&own_registry), "wrong digest"),
        (node.write("claim.tar", archive), "the archive lacks"),
    ];
    let node = node.restart();
    for (name, cause) in attempts {
        let error = node.pull(BOB, &name).await.unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_user_shares_a_layer_that_its_registry_offers_them_or_that_they_deliver() {
    let image = text_image("shared");
    let registry = serve_with_login(&image);
    let node = Node::new();
    node.log_in(ANN, &registry);
    node.log_in(BOB, &registry);

    let of_ann = node.pull(ANN, &name_at(&registry)).await.unwrap();
    let of_bob = node.pull(BOB, &name_at(&registry)).await.unwrap();
    let archive = node.write("copy.tar", image.archive());
    let of_third = node.pull(Uid(1003), &archive).await.unwrap();
    assert_eq!(of_bob.root, of_ann.root);
    assert_eq!(of_third.root, of_ann.root);
    assert_eq!(registry.downloads_of(&image.layers[0]), 1);
}

#[tokio::test]
async fn a_user_who_has_had_a_digest_needs_no_registry_even_after_a_restart() {
    let image = text_image("kept").with_variable("TOOL=1");
    let registry = serve(&image);
    let name = format!("{}@{}", name_at(&registry), image.digest());
    let node = Node::new();
    node.pull(ANN, &name).await.unwrap();
    let requests = registry.requests().len();

    let node = node.restart();
    let again = node.pull(ANN, &name).await.unwrap();
    assert_eq!(again.environment, image.environment);
    assert_eq!(registry.requests().len(), requests);
}
