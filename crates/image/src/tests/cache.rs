//! Sharing downloads, eviction, and recovery.

use std::fs::File;

use tokio::task::JoinSet;

use super::*;

/// Returns an image of about 400 KiB, of which a cache of 1 MiB holds two.
fn large_image(name: &str) -> Image {
    Image::new([Layer::new().noise(name, 400 << 10)])
}

#[tokio::test]
async fn fifty_pulls_of_two_users_download_each_layer_once() {
    let image = Image::new([
        Layer::new().noise("a", 9000),
        Layer::new().file("text", "top"),
    ]);
    let registry = serve(&image);
    let node = Node::new();
    let mut pulls = JoinSet::new();
    for user in [ANN, BOB].repeat(25) {
        pulls.spawn(complete(node.begin(user, &name_at(&registry))));
    }

    for pulled in pulls.join_all().await {
        assert_eq!(text_of(&pulled.unwrap()), "top");
    }
    for layer in &image.layers {
        assert_eq!(registry.downloads_of(layer), 1);
    }
}

#[tokio::test]
async fn the_least_recently_used_image_is_evicted() {
    let node = Node::new();
    node.cache.set_limit(1 << 20);
    let mut roots = Vec::new();
    for name in ["a", "b", "a", "c"] {
        roots.push(node.unpack(&large_image(name)).await.unwrap().root.clone());
    }
    let are_kept: Vec<_> = roots.iter().map(|root| root.exists()).collect();
    assert_eq!(are_kept, [true, false, true, true]);
}

#[tokio::test]
async fn an_image_that_a_worker_or_a_supervisor_has_locked_is_never_evicted() {
    let node = Node::new();
    node.cache.set_limit(1 << 20);
    let in_worker = node.unpack(&large_image("a")).await.unwrap();
    let lock_file = node
        .unpack(&large_image("b"))
        .await
        .unwrap()
        .lock_file
        .clone();
    let supervisor_lock = File::open(&lock_file).unwrap();
    supervisor_lock.lock_shared().unwrap();

    let error = node.unpack(&large_image("c")).await.unwrap_err();
    assert!(error.contains("raise image_cache_size"), "{error}");
    drop(supervisor_lock);
    node.unpack(&large_image("c")).await.unwrap();
    assert!(in_worker.root.exists() && !lock_file.exists());
}

#[tokio::test]
async fn a_restart_removes_unfinished_and_damaged_entries() {
    let node = Node::new();
    let lock_file = node
        .unpack(&text_image("a"))
        .await
        .unwrap()
        .lock_file
        .clone();
    fs::write(lock_file.with_file_name("record.json"), "{").unwrap();
    node.write("cache/staging/left/files/0", "");

    let node = node.restart();
    node.cache.staging.finish_deletions().await;
    assert_eq!(node.entries(), [] as [&Path; 0]);
    assert_eq!(text_of(&node.unpack(&text_image("a")).await.unwrap()), "a");
}
