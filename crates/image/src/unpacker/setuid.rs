//! The setuid programs that stock images of Linux distributions have.
//!
//! These only lose the bit. Any other setuid file was put there on purpose and would not work, so
//! it is an error.

const SYSTEM_DIRECTORIES: [&str; 9] = [
    "bin/",
    "sbin/",
    "lib/",
    "lib64/",
    "usr/bin/",
    "usr/sbin/",
    "usr/lib/",
    "usr/lib64/",
    "usr/libexec/",
];

const PROGRAMS: &str = "Xorg.wrap arping at bbsuid chage chfn chrome-sandbox chsh crontab \
    dbus-daemon-launch-helper dbus-daemon-launch-helper-1 doas exim4 expiry fusermount \
    fusermount-glusterfs fusermount3 gpasswd grub2-set-bootflag ksu mount mount.cifs mount.nfs \
    newgidmap newgrp newuidmap ntfs-3g pam_timestamp_check passwd ping ping6 pkexec \
    polkit-agent-helper-1 pppd procmail sg snap-confine ssh-keysign staprun su sudo sudoedit \
    traceroute6.iputils umount unix2_chkpwd unix_chkpwd userhelper usernetctl";

/// Returns whether a path from the image's root is one of a distribution's setuid programs.
pub fn is_well_known(path: &[u8]) -> bool {
    let Ok(path) = str::from_utf8(path) else {
        return false;
    };
    let name = path.rsplit('/').next().unwrap_or(path);
    SYSTEM_DIRECTORIES.iter().any(|top| path.starts_with(top))
        && PROGRAMS.split(' ').any(|program| program == name)
}
