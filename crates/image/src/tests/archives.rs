//! Images in files.

use serde_json::json;
use turno_testing::images::gzip;

use super::*;

#[tokio::test]
async fn an_archive_in_docker_s_old_format_may_repeat_a_layer_and_be_compressed() {
    let layer = || Layer::new().file("text", "saved");
    let image = Image::new([layer(), layer()]).with_variable("TOOL=1");
    let index = json!([{"Config": "config.json", "Layers": ["a/layer.tar", "b/layer.tar"]}]);
    let archive = Layer::new()
        .symlink("b/layer.tar", "../a/layer.tar")
        .file("a/layer.tar", layer().tar())
        .file("config.json", image.configuration())
        .file("./manifest.json", index.to_string());

    let node = Node::new();
    let path = node.write("saved.tgz", gzip(&archive.tar()));
    let pulled = node.pull(ANN, &path).await.unwrap();
    assert_eq!(text_of(&pulled), "saved");
    assert_eq!(pulled.environment, image.environment);
}

#[tokio::test]
async fn an_archive_is_read_again_only_when_it_has_changed() {
    let node = Node::new();
    let path = node.write("image.tgz", gzip(&text_image("old").archive()));
    node.pull(ANN, &path).await.unwrap();

    // Decompressing it would need a file in this directory.
    let staging = node.directory.path().join("cache/staging");
    fs::remove_dir(&staging).unwrap();
    assert_eq!(text_of(&node.pull(ANN, &path).await.unwrap()), "old");

    fs::create_dir(&staging).unwrap();
    node.write("image.tgz", text_image("new").archive());
    assert_eq!(text_of(&node.pull(ANN, &path).await.unwrap()), "new");
}

#[tokio::test]
async fn an_archive_that_no_longer_has_the_pinned_image_is_refused() {
    let node = Node::new();
    let path = node.write("image.tar", text_image("new").archive());
    let pinned = text_image("old").digest().parse().unwrap();
    let fetched = node
        .begin(ANN, &path)
        .fetch(pinned, &watch::Sender::default())
        .await;
    node.assert_refused(
        fetched.map_err(|error| error.to_string()),
        "has changed since",
    );
}

#[tokio::test]
async fn other_files_are_refused() {
    let node = Node::new();
    let text = node.write("text.tar", "no archive");
    let files = node.write("files.tar", Layer::new().file("bin/sh", "").tar());
    let directory = node.directory.path().display().to_string();
    for path in [text, files, directory] {
        node.assert_refused(node.pull(ANN, &path).await, "not an image's archive");
    }
}
