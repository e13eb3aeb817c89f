//! Tests over plain HTTP that a form of the portal is done once, and that its fields come back only
//! to the portal's own pages.

use crate::support::browser::{Browser, first_capture};
use crate::support::lab::{Lab, current_user};

#[test]
fn a_form_that_arrives_many_times_at_once_is_done_once() {
    let lab = Lab::up("");
    let browser = lab.sign_in(&current_user());
    let directory = lab.work_dir().display().to_string();
    let job = [("script", "#!/bin/sh\ntrue"), ("chdir", &directory)];
    let token = [("do", "token"), ("name", "a notebook")];

    std::thread::scope(|scope| {
        for (path, fields) in [("/submit", &job), ("/account", &token)].repeat(4) {
            let mut browser = browser.clone();
            let fields = [fields, &[("once", "a")][..]].concat();
            scope.spawn(move || assert_eq!(browser.submit(path, &fields).status, 303));
        }
    });

    assert_eq!(lab.sh("sacct -nX -o JobID").ok().trim(), "1");
    let tokens = lab.sh("turno token list").ok();
    assert_eq!(tokens.matches("a notebook").count(), 1);
}

#[test]
fn a_job_a_ticket_and_a_reply_are_made_once_across_a_restart() {
    let mut lab = Lab::up("");
    let mut browser = lab.sign_in(&current_user());
    let directory = lab.work_dir().display().to_string();
    let send_all = |browser: &mut Browser, key: &str| {
        let forms: [(&str, &[_]); 3] = [
            (
                "/submit",
                &[("script", "#!/bin/sh\ntrue"), ("chdir", &directory)],
            ),
            ("/tickets/new", &[("text", "Help")]),
            ("/tickets/1", &[("do", "reply"), ("text", "Please")]),
        ];
        forms.map(|(path, fields)| {
            let response = browser.submit(path, &[fields, &[("once", key)]].concat());
            first_capture(r"location: (\S+)", &response.head).unwrap()
        })
    };
    let first = send_all(&mut browser, "a");

    lab.sh(&format!(
        "sed -i s/127.0.0.1:0/{}/ ../turno.toml",
        browser.address
    ))
    .ok();
    lab.start("up");
    assert_eq!(send_all(&mut browser, "a"), first);
    assert_eq!(lab.ticket_texts(1), ["Help", "Please"]);
    assert_eq!(
        send_all(&mut browser, "b"),
        ["/jobs/2", "/tickets/2", "/tickets/1"]
    );
}

#[test]
fn only_the_portals_own_page_gets_its_fields_back() {
    let lab = Lab::up("");
    for browser in [lab.browser(), lab.sign_in(&current_user())] {
        for (site, is_kept) in [
            ("same-origin", true),
            ("same-site", false),
            ("cross-site", false),
        ] {
            let mut browser = Browser {
                headers: format!("Sec-Fetch-Site: {site}\r\n"),
                ..browser.clone()
            };
            let response = browser.send("POST /submit", "key=old&do=submit&script=my+work");
            assert_eq!(response.body.contains("my work"), is_kept, "{site}");
        }
    }
    assert_eq!(lab.sh("sacct -nX").ok(), "");
}

#[test]
fn a_double_click_on_a_sign_in_link_signs_in() {
    let lab = Lab::up("");
    let path = first_capture(r"(/sign-in/\S+)", &lab.sh("turno login").ok()).unwrap();
    let mut browser = lab.browser();
    browser.form_key();

    // The browser drops the first response, with its cookie.
    browser.clone().submit(&path, &[("once", "a")]);
    browser.submit(&path, &[("once", "a")]);

    assert_eq!(browser.user(), Some(current_user()));
}
