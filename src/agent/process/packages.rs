//! What each family of distributions calls a package.

/// Debian's name, and those for dnf, zypper and pacman. A package that is not here has one name.
#[rustfmt::skip]
const NAMES: [(&str, [&str; 3]); 14] = [
    ("apache2", ["httpd", "apache2-event", "apache"]),
    ("apache2-utils", ["httpd-tools", "apache2-utils", "apache"]),
    ("gcc libc6-dev", ["gcc glibc-devel", "gcc glibc-devel", "gcc"]),
    ("libjemalloc2", ["jemalloc", "libjemalloc2", "jemalloc"]),
    ("libmimalloc2.0", ["mimalloc", "libmimalloc2", "mimalloc"]),
    ("libtcmalloc-minimal4", ["gperftools-libs", "gperftools", "gperftools"]),
    ("mariadb-server", ["mariadb-server", "mariadb", "mariadb"]),
    ("nginx-light", ["nginx", "nginx", "nginx"]),
    ("openssh-client", ["openssh-clients", "openssh-clients", "openssh"]),
    ("postgresql", ["postgresql-server", "postgresql-server", "postgresql"]),
    ("qemu-system-arm", ["qemu-kvm", "qemu-arm", "qemu-system-aarch64"]),
    ("qemu-system-x86", ["qemu-kvm", "qemu-x86", "qemu-system-x86"]),
    ("redis-server", ["valkey (or redis)", "valkey (or redis)", "valkey"]),
    ("redis-tools", ["valkey (or redis)", "valkey (or redis)", "valkey"]),
];

/// `package` is Debian's name.
pub fn install_advice(package: &str) -> String {
    let others = NAMES.iter().find(|(debian, _)| *debian == package);
    let [dnf, zypper, pacman] = others.map_or([package; 3], |(_, names)| *names);
    format!(
        "install it: apt install {package}, dnf install {dnf}, zypper install {zypper} or pacman -S {pacman}"
    )
}
