//! Tests of whole configuration files.

use turno_model::config::{MailSecret, SmtpSecurity};

use super::*;

const LAB: &str = include_str!("../../../tests/conformance/lab.toml");

fn read(text: impl AsRef<[u8]>) -> Result<Config, LoadError> {
    let machine = NodeConfig::new("here", 8, 4096);
    parse(Path::new("lab.toml"), text.as_ref(), machine)
}

fn error_of(text: impl AsRef<[u8]>) -> String {
    read(text).err().unwrap().to_string()
}

#[test]
fn an_empty_file_is_this_machine() {
    let config = read("").unwrap();
    assert_eq!(
        (
            config.default_memory_mib_per_cpu,
            &*config.partitions[0].name
        ),
        (512, "main")
    );
    assert_eq!(config.partitions[0].nodes, ["here".into()]);
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let clean = format!(
        "# configuração\n{}",
        LAB.replace("\"lab\"", "\"laboratório\"")
    );
    let meaning = |bytes: &[u8]| {
        read(bytes)
            .map(|config| format!("{} {:?} {:?}", config.name, config.nodes, config.partitions))
            .unwrap()
    };
    assert!(meaning(clean.as_bytes()).starts_with("laboratório "));
    let windows = clean.replace('\n', "\r\n");
    for saved in [
        format!("\u{feff}{windows}").into_bytes(),
        clean.replace('\n', "\r").into_bytes(),
        [b"# configura\xe7\xe3o\r\n", windows.as_bytes()].concat(),
        format!("\u{feff}{windows}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
    ] {
        assert_eq!(meaning(&saved), meaning(clean.as_bytes()));
    }
    let latin_1: Vec<u8> = windows.chars().map(|c| c as u8).collect();
    assert_eq!(
        error_of(&latin_1),
        "lab.toml:3: this line is not UTF-8; save the file as UTF-8"
    );
}

#[test]
fn mistakes_are_refused_with_file_line_and_cause() {
    let changes = [
        ("kill_wait =", "kill_wiat ="),
        ("\"2s\"", "2"),
        ("\"127.0.0.1:0\"", "\"8080\""),
        ("\"lab\"", "“lab”"),
        ("simulate = true", "database = \"mysql://db\""),
        (
            "simulate = true",
            "database = 'postgres://db/turno?ssl=true'",
        ),
        ("simulate = true", "heads = ['a', 'b']"),
        (
            "simulate = true",
            "database = 'postgres://db/turno'\nheads = ['a', 'https://b']",
        ),
        ("simulate = true", "policy = \"\""),
        ("cpus = 16", "cpus = 0"),
        ("cpus = 16", "cpus = \"many\""),
        ("cpus = 16\n", ""),
        ("\"64000M\"", "\"64 gigs\""),
        ("\"l40s:2\"", "\"l40s:two\""),
        ("cpus = 16", "cpus = 16\nsockets = 3"),
        ("cpus = 16", "cpus = 16\ngres = 'gpu:2'"),
        ("cpus = 16", "cpus = 16\ngres = 'nvme:-1'"),
        ("simulate = true", "simulate = true\nlicenses.'a b' = 1"),
        ("simulate = true", "simulate = true\nlicenses.matlab = 0"),
        ("names = \"gpu-1\"", "names = \"compute-2\""),
        ("names = \"gpu-1\"", "names = \"../gpu\""),
        ("nodes = \"gpu-1\"", "nodes = \"gpu-[1-2]\""),
        ("\"00:30:00\"", "\"half an hour\""),
        ("\"00:30:00\"", "\"30\"\ndefault_time = \"1h\""),
        ("\"00:30:00\"", "\"30\"\ndefault = true"),
        ("\"debug\"", "\"normal\""),
        ("\"2s\"", "\"2s\"\n[mail]\nsmtp = \"mail.example.org\""),
        ("\"2s\"", "\"2s\"\n[mail]\nfrom = \"nobody\""),
        (
            "\"2s\"",
            "\"2s\"\n[mail]\nsmtp = \"smtp://ann@mail.example.org\"",
        ),
        (
            "simulate = true",
            "simulate = true\ndesk = { address = 'a@b.c', forward_to = 'a@b.c' }",
        ),
        (
            "simulate = true",
            "simulate = true\ndesk.imap = { url = 'mail.example.org', username = 'a', password = 'b' }",
        ),
        (
            "simulate = true",
            "simulate = true\ndesk.rt = { url = 'https://rt.example.org', queue = 'a' }",
        ),
        (
            "simulate = true",
            "simulate = true\nwebhook = [{ url = 'https://a.example', secret = 'short', events = ['job'] }]",
        ),
        (
            "simulate = true",
            "simulate = true\nwebhook = [{ url = 'https://a.example', secret = 'a', events = ['job.end'] }]",
        ),
        ("simulate = true", "simulate = true\nretention.jobs = 365"),
        ("simulate = true", "simulate = true\nretention.audit = '0d'"),
        (
            "simulate = true",
            "simulate = true\nscheduler.half_life = 7",
        ),
        ("simulate = true", "simulate = true\nbilling.gpu = -1"),
        (
            "simulate = true",
            "simulate = true\nbilling.gpu_models.h100 = 40",
        ),
        (
            "simulate = true",
            "simulate = true\naccount = [{ name = 'a', parent = 'b' }]",
        ),
        (
            "simulate = true",
            "simulate = true\naccount = [{ name = 'a', users = ['ann, bob'] }]",
        ),
        (
            "simulate = true",
            "simulate = true\naccount = [{ name = 'root' }]",
        ),
        (
            "simulate = true",
            "simulate = true\nqos = [{ name = 'high', priority = 1, accounts = ['a'] }]",
        ),
    ];
    let messages = changes.map(|(right, wrong)| error_of(LAB.replace(right, wrong)));
    insta::assert_snapshot!(messages.join("\n"));
}

#[test]
fn months_of_retention_are_not_taken_for_minutes() {
    for wrong in ["6m", "6M", "6 months", "2y", "1y6m"] {
        let message = error_of(format!("retention.jobs = '{wrong}'"));
        assert!(
            message.contains("write months and years as days"),
            "{message}"
        );
    }
    for right in ["14d", "14 Days", "2w"] {
        let kept = read(format!("retention.audit = '{right}'"))
            .unwrap()
            .retention
            .audit;
        assert_eq!(kept.map(|time| time.as_secs()), Some(14 * 24 * 3600));
    }
}

const PILOT_PARTITION: &str =
    "[[partition]]\nname = 'centre'\n[partition.slurm]\ncpus = 32\nmemory = '8G'\ntime = '4h'\n";

#[test]
fn a_pilots_time_and_memory_set_its_partitions_defaults() {
    let config = read(PILOT_PARTITION).unwrap();
    let partition = &config.partitions[0];
    assert_eq!(
        (partition.max_time_s, partition.default_time_s),
        (Some(4 * 3600 - 120), Some(3600))
    );
    assert_eq!(
        (
            &*partition.slurm.as_ref().unwrap().submit_node,
            config.default_memory_mib_per_cpu
        ),
        ("here", 256)
    );
}

#[test]
fn mistakes_about_pilots_are_refused_with_line_and_cause() {
    let added = [
        "options = ['--account lab']",
        "options = ['-A', 'lab']",
        "options = ['--time=1:00']",
        "options = ['--array=1-4']",
        "submit_node = 'login'",
        "nodes = 0",
        "pilots_per_user = 5000",
        "gpus = 'a100:2,l40s:1'",
        "commands = 'slurm/bin'",
        "logs = '~/logs'",
        "head_address = 'https://head/'",
        "environment = { 'A B' = 'c' }",
        "[[node]]\nnames = 'a[1-2]'\ncpus = 1\nmemory = '1G'",
        "[[partition]]\nname = 'bare'",
    ];
    let changed = [
        ("'4h'", "'2m'"),
        ("'4h'", "'unlimited'"),
        ("e'\n", "e'\nmax_time = '4h'\n"),
        ("e'\n", "e'\nnodes = 'ALL'\n"),
    ];
    let texts = added
        .map(|line| format!("{PILOT_PARTITION}{line}"))
        .into_iter()
        .chain(changed.map(|(a, b)| PILOT_PARTITION.replace(a, b)));
    insta::assert_snapshot!(texts.map(error_of).collect::<Vec<_>>().join("\n"));
}

#[test]
fn a_password_needs_tls_unless_it_stays_on_this_machine() {
    for (url, security, port) in [
        ("smtp://mail.example.org", SmtpSecurity::Opportunistic, 25),
        (
            "smtp://a:p%40ss@mail.example.org",
            SmtpSecurity::StartTls,
            587,
        ),
        (
            "smtp://a:p%40ss@[::1]:2525",
            SmtpSecurity::Opportunistic,
            2525,
        ),
        (
            "smtp://mail.example.org:26?tls=required",
            SmtpSecurity::StartTls,
            26,
        ),
        ("smtps://mail.example.org", SmtpSecurity::Tls, 465),
    ] {
        let smtp = read(format!("[mail]\nsmtp = '{url}'"))
            .ok()
            .and_then(|config| config.mail.smtp)
            .unwrap();
        assert_eq!((smtp.security, smtp.port), (security, port), "{url}");
        if let Some((_, secret)) = smtp.login {
            assert!(matches!(secret, MailSecret::Password(password) if password == "p@ss"));
        }
    }
}
