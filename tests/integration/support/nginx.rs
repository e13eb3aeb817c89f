//! Runs nginx as a site's TLS proxy.

use std::process::Command;

use crate::support::lab::{Lab, Process};
use crate::support::mail::wait_for_port;

impl Lab {
    /// Starts nginx with one `server` block and the certificate `server.pem`, and waits until it
    /// listens at `port`.
    pub fn start_nginx(&self, server: &str, port: u16) -> Process {
        let work = self.work_dir().display().to_string();
        let top = "daemon off; master_process off; pid nginx.pid; events {}";
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {work}/{kind};"))
            .concat();
        let certificate = "ssl_certificate server.pem; ssl_certificate_key server.key;";
        self.write(
            "nginx.conf",
            format!("{top} http {{ access_log off; {folders} {certificate} {server} }}"),
        );
        let mut nginx = Command::new("/usr/sbin/nginx");
        nginx.args(["-e", "stderr", "-p", &work, "-c", "nginx.conf"]);
        let nginx = Process(nginx.spawn().unwrap());
        wait_for_port(port);
        nginx
    }
}
