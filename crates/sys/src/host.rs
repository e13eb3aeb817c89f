//! This machine's name and address.

use std::net::Ipv4Addr;

use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;

/// Returns the IPv4 address of the first network interface that is running, or else the loopback
/// address. Unlike a lookup of the host name, this waits for no server.
pub fn host_address() -> Ipv4Addr {
    getifaddrs()
        .into_iter()
        .flatten()
        .filter(|interface| interface.flags.contains(InterfaceFlags::IFF_RUNNING))
        .filter_map(|interface| Some(interface.address?.as_sockaddr_in()?.ip()))
        .find(|address| !address.is_loopback())
        .unwrap_or(Ipv4Addr::LOCALHOST)
}

/// Returns the host name as the kernel has it, which may include a domain.
pub fn full_host_name() -> String {
    let name = nix::unistd::gethostname().unwrap_or_default();
    name.to_string_lossy().into()
}

/// Returns the host name without its domain, or `localhost` if there is none.
pub fn host_name() -> String {
    match full_host_name().split('.').next() {
        None | Some("") => "localhost".to_owned(),
        Some(short) => short.to_owned(),
    }
}
