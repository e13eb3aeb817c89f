//! The style sheet, the scripts and the icon, which are built into the binary.

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use turno_model::ids::Digest;

struct Asset {
    name: &'static str,
    content_type: &'static str,
    content: &'static str,
}

const ASSETS: [Asset; 4] = [
    Asset {
        name: "portal.css",
        content_type: "text/css; charset=utf-8",
        content: include_str!("../assets/portal.css"),
    },
    Asset {
        name: "portal.js",
        content_type: "text/javascript; charset=utf-8",
        content: include_str!("../assets/portal.js"),
    },
    Asset {
        name: "forms.js",
        content_type: "text/javascript; charset=utf-8",
        content: include_str!("../assets/forms.js"),
    },
    Asset {
        name: "icon.svg",
        content_type: "image/svg+xml",
        content: include_str!("../assets/icon.svg"),
    },
];

/// Returns a short digest of all assets, which pages add to the assets' URLs.
pub fn version() -> String {
    let contents = ASSETS.map(|asset| asset.content).concat();
    Digest::of(contents.as_bytes()).to_string()[..12].to_owned()
}

/// Serves an asset. Browsers may cache it for ever, because its URL includes [`version`].
pub async fn serve_asset(Path(name): Path<String>) -> Response {
    let Some(asset) = ASSETS.into_iter().find(|asset| asset.name == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let headers = [
        (header::CONTENT_TYPE, asset.content_type),
        (header::CACHE_CONTROL, "max-age=31536000, immutable"),
    ];
    (headers, asset.content).into_response()
}
