//! What layers make of an image's directory, and which are refused.

use std::os::unix::fs::MetadataExt;

use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use tar::EntryType;
use turno_testing::images::MODIFIED_S;

use super::*;

/// Lists all that is below a directory, without following links.
fn paths_below(root: &Path) -> Vec<String> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(root).unwrap() {
        let entry = entry.unwrap();
        let name = entry.file_name().into_string().unwrap();
        if entry.file_type().unwrap().is_dir() {
            let inner = paths_below(&entry.path());
            paths.extend(inner.iter().map(|path| format!("{name}/{path}")));
        }
        paths.push(name);
    }
    paths.sort();
    paths
}

#[tokio::test]
async fn whiteouts_remove_only_what_lower_layers_have() {
    let lower = Layer::new()
        .file("gone/file", "")
        .file("opaque/old", "")
        .file("opaque/inner/old", "")
        .file("becomes-file/old", "")
        .file("usr/lib/kept", "")
        .symlink("lib", "usr/lib");
    let upper = Layer::new()
        .file(".wh.gone", "")
        .file("missing/.wh.file", "")
        .file("opaque/inner/new", "")
        .file("opaque/.wh..wh..opq", "")
        .file("own", "")
        .file(".wh.own", "")
        .file("becomes-file", "")
        .directory("lib")
        .file("lib/.wh..wh..opq", "");
    let node = Node::new();
    let image = node.unpack(&Image::new([lower, upper])).await.unwrap();
    assert_eq!(
        paths_below(&image.root).join(" "),
        "becomes-file lib opaque opaque/inner opaque/inner/new own usr usr/lib usr/lib/kept"
    );
}

#[tokio::test]
async fn links_work_inside_the_root_and_across_layers() {
    let lower = Layer::new()
        .file("./usr/bin/first", "1")
        .symlink("bin", "usr/bin")
        .symlink("localtime", "/usr/share/zone");
    let upper = Layer::new().hard_link("/bin/second", "usr/bin/first");
    let node = Node::new();
    let image = node.unpack(&Image::new([lower, upper])).await.unwrap();

    let inode = |path| fs::metadata(image.root.join(path)).unwrap().ino();
    assert_eq!(inode("usr/bin/second"), inode("usr/bin/first"));
    let target = fs::read_link(image.root.join("localtime")).unwrap();
    assert_eq!(target, Path::new("/usr/share/zone"));
}

#[tokio::test]
async fn files_keep_their_times_and_are_open_to_everyone_without_special_bits() {
    let layer = Layer::new()
        .entry(EntryType::Directory, "tmp", 0o3700, "", b"")
        .file_with_mode("shadow", 0o000, "")
        .file_with_mode("usr/bin/su", 0o4755, "")
        .file_with_mode("wall", 0o2700, "");
    let node = Node::new();
    let image = node.unpack(&Image::new([layer])).await.unwrap();
    for (path, mode) in [
        ("tmp", 0o777),
        ("shadow", 0o666),
        ("usr/bin/su", 0o777),
        ("wall", 0o777),
    ] {
        let metadata = fs::metadata(image.root.join(path)).unwrap();
        assert_eq!(metadata.mode() & 0o7777, mode, "{path}");
        assert_eq!(metadata.mtime() as u64, MODIFIED_S, "{path}");
    }
}

#[tokio::test]
async fn plain_unpadded_and_chunked_zstd_layers_are_read() {
    let tar = |text: &str| Layer::new().file("text", text).tar();
    let unpadded = tar("plain")[..512 + "plain".len()].to_vec();
    let frames = tar("zstd");
    let zstd = |part: &[u8]| compress_to_vec(part, CompressionLevel::Fastest);
    let skipped_frame = vec![0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 7];
    let chunked = [zstd(&frames[..514]), skipped_frame, zstd(&frames[514..])].concat();

    let node = Node::new();
    for (text, layer) in [("plain", unpadded), ("zstd", chunked)] {
        let mut image = text_image(text);
        image.layers = vec![layer];
        assert_eq!(text_of(&node.unpack(&image).await.unwrap()), text);
    }
}

#[tokio::test]
async fn a_bad_layer_is_refused_and_leaves_nothing() {
    let node = Node::new();
    let outside = node.write("outside/file", "untouched");
    let outside_directory = outside.strip_suffix("/file").unwrap();
    let new = Layer::new;
    let long_name = |name: &[u8]| {
        let layer = new().entry(EntryType::GNULongName, "name", 0, "", name);
        layer.file("file", "")
    };
    let cases = [
        (new().file("../../../outside/file", ""), "leads out"),
        (new().file("a/.wh...", ""), "leads out"),
        (new().hard_link("a", "../../../outside/file"), "hard link a"),
        (new().hard_link("a", &outside), "hard link a"),
        (new().hard_link("a", "absolute/file"), "hard link a"),
        (new().file("absolute/file", ""), "through a symbolic link"),
        (new().file("relative/file", ""), "through a symbolic link"),
        (
            new().file("absolute/.wh.file", ""),
            "through a symbolic link",
        ),
        (
            new().symlink("a", "..").file("a/b", ""),
            "through a symbolic link",
        ),
        (new().symlink("a", "a").file("a/b", ""), "too long"),
        (new().file("a", "").file("a/b", ""), "not in a directory"),
        (new().symlink(".", "/"), "not in a directory"),
        (new().device("dev/sda"), "the device dev/sda"),
        (
            new().file_with_mode("bin/sh", 0o4755, ""),
            "setuid file bin/sh",
        ),
        (new().file_with_mode("opt/su", 0o4755, ""), "chmod u-s"),
        (long_name(&b"a/".repeat(200)), "directories deep"),
        (long_name(&vec![b'a'; 2 << 20]), "not a valid tar archive"),
    ];
    for (layer, cause) in cases {
        let lower = Layer::new()
            .symlink("absolute", outside_directory)
            .symlink("relative", "../../../../outside");
        node.assert_refused(node.unpack(&Image::new([lower, layer])).await, cause);
    }
    assert_eq!(fs::read_to_string(&outside).unwrap(), "untouched");
    assert_eq!(paths_below(outside_directory.as_ref()), ["file"]);
}

#[tokio::test]
async fn a_layer_is_refused_for_its_size_or_its_number_of_entries() {
    let node = Node::new();
    node.cache.set_limit(1 << 20);
    let zeros = Image::new([Layer::new().file("zeros", vec![0; 2 << 20])]);
    node.assert_refused(
        node.unpack(&zeros).await,
        "limit of 1 MiB when it is unpacked",
    );

    let mut many = Layer::new();
    for number in 0..=crate::limits::FILES_MAX {
        many = many.directory(&number.to_string());
    }
    node.assert_refused(node.unpack(&Image::new([many])).await, "keep data outside");

    let manifest = String::from_utf8(zeros.manifest()).unwrap();
    let size = format!("\"size\":{}", zeros.layers[0].len());
    let manifest = manifest.replace(&size, "\"size\":999999999999");
    let registry = Server::start(move |request| match request.path.contains("/manifests/") {
        true => Reply::ok(manifest.clone()),
        false => zeros.answer(request),
    });
    node.assert_refused(node.pull(ANN, &name_at(&registry)).await, "limit of 20 GiB");
}
