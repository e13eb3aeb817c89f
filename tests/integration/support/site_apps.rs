//! Gives a lab two small apps, `echo` on a socket and `tcp` on a port, and talks to them.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::http::{HttpClient, Response};
use crate::support::lab::{CommandOutput, Lab, Process, eventually};

/// These settings give apps their origins.
pub const APP_ORIGINS: &str = "[apps]\nurl = 'http://*.apps.test'\n";
/// The app `tcp` listens at this port.
pub const APP_PORT: u16 = 28_517;

impl Lab {
    /// Writes the apps' files, and `server.py` into the work directory.
    pub fn write_site_apps(&self) {
        self.write("server.py", include_str!("../../servers/app_server.py"));
        let directory = self.folder.path().join("apps.d");
        fs::create_dir_all(&directory).unwrap();
        let on_socket = "path = '/first'\ncommand = 'exec python3 server.py $TURNO_APP_SOCKET'";
        let on_port = format!("port = {APP_PORT}\ncommand = 'exec python3 server.py {APP_PORT}'");
        fs::write(directory.join("echo.toml"), on_socket).unwrap();
        fs::write(directory.join("tcp.toml"), on_port).unwrap();
    }

    /// Adds the apps to a running lab.
    pub fn with_site_apps(self) -> Self {
        self.write_site_apps();
        self.sh("scontrol reconfigure").ok();
        self
    }

    /// Asks for an app in the work directory, with these further options of its job.
    pub fn request_app(&self, http: &HttpClient, app: &str, mut job: Value) -> Response {
        job["chdir"] = json!(self.work_dir());
        http.post("/apps", &json!({"app": app, "job": job}))
    }

    /// Starts an app, waits until it is ready, and returns its id.
    #[track_caller]
    pub fn start_ready_app(&self, http: &HttpClient, app: &str, job: Value) -> i64 {
        let id = self.request_app(http, app, job).json()["id"].as_i64();
        wait_app(http, id.unwrap(), "ready");
        id.unwrap()
    }

    /// Runs curl with a cookie jar, and with the apps' host names leading to the head.
    pub fn browse(&self, jar: &str, arguments: &str) -> Response {
        let address = self.http("").address;
        let curl = format!("curl -si --noproxy '*' --connect-to ::{address} -b {jar} -c {jar}");
        Response::of(self.sh(&format!("{curl} {arguments}")).ok().as_bytes())
    }

    /// Starts `turno forward` through `script`, and returns it with its local port. What it
    /// complains of goes to `forward-USER.err`.
    pub fn start_forward(&self, user: &str, script: &str) -> (Process, u16) {
        let mut command = self.shell_as(user, &format!("{script} 2>>forward-{user}.err"));
        let mut process = Process(command.stdout(Stdio::piped()).spawn().unwrap());
        let mut line = String::new();
        let output = process.0.stdout.as_mut().unwrap();
        BufReader::new(output).read_line(&mut line).unwrap();
        let Some((_, rest)) = line.split_once("127.0.0.1:") else {
            panic!("{}", self.read(&format!("forward-{user}.err")));
        };
        let port = rest.split([' ', '/']).next().unwrap().parse().unwrap();
        (process, port)
    }

    /// Runs curl as a user, for a port of this machine.
    pub fn curl_port(&self, user: &str, port: u16, options: &str) -> CommandOutput {
        let script = format!("curl -sf --noproxy '*' {options} http://127.0.0.1:{port}/here");
        self.sh_as(user, &script)
    }
}

/// Waits until an app is in this state, and returns its view.
#[track_caller]
pub fn wait_app(http: &HttpClient, id: i64, state: &str) -> Value {
    let mut view = Value::Null;
    eventually(&format!("app {id} is {state}"), || {
        view = http.get(&format!("/apps/{id}")).json();
        assert!(view["state"] != "failed" || state == "failed", "{view:#}");
        view["state"] == state
    });
    view
}

/// Returns a new link to an app.
#[track_caller]
pub fn app_link(http: &HttpClient, id: i64) -> String {
    let link = http.post(&format!("/apps/{id}/link"), &json!({})).json();
    link["url"].as_str().unwrap().to_owned()
}
