# Shared by the scripts beside it: chooses a toolchain, installs it and builds with it.
#
#   PADDOCK_TOOLCHAIN  conda or debian. By default conda, where micromamba, mamba or conda is on PATH.
#   PADDOCK_CACHE      where the conda environment lives.

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)

say() {
    echo "paddock: $*" >&2
}

die() {
    say "$*"
    exit 3
}

conda=$(type -P micromamba || type -P mamba || type -P conda || true)
toolchain=${PADDOCK_TOOLCHAIN:-$([[ $conda ]] && echo conda || echo debian)}
build=$root/build/$toolchain

# Root's environment stays out of /root, which other users cannot enter: a worker may run as one of them.
if ((EUID == 0)); then
    cache=${PADDOCK_CACHE:-/var/cache/paddock}
else
    cache=${PADDOCK_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/paddock}
fi

case $toolchain in
conda) prefix=$cache/conda ;;
debian) prefix=/usr ;;
*) die "PADDOCK_TOOLCHAIN is '$toolchain', and must be conda or debian" ;;
esac
python=$prefix/bin/python3

# install_debian PACKAGE…: installs those that are missing.
install_debian() {
    type -P dpkg-query >/dev/null ||
        die "this host has neither apt nor conda. Install micromamba and a C compiler, and try again"
    local package present missing=() as_root=()
    # A package may be there under a newer name, which provides the old one.
    present=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' | grep '^installed ' | tr ',\n' '  ')
    for package; do
        [[ $present == *" $package "* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        type -P sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    say "installing Debian packages: ${missing[*]}"
    "${as_root[@]}" apt-get update -q >&2 </dev/null
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-install-recommends \
        "${missing[@]}" >&2 </dev/null
}

# debian_list FILE and conda_list FILE: print the packages that a list names, one to a line.
debian_list() {
    sed -e '/^#/d' -e '/^$/d' "$1"
}

conda_list() {
    sed -n '/^dependencies:/,$ s/^  - //p' "$1"
}

# install_debian_list FILE: install_debian for a list's packages.
install_debian_list() {
    local packages
    mapfile -t packages < <(debian_list "$1")
    install_debian "${packages[@]}"
}

# install_conda_packages NAME PACKAGE…: adds them to an environment in the cache, once.
install_conda_packages() {
    local target=$cache/$1 stamp verb=create
    shift
    stamp=$target/.paddock-$(cksum <<<"$*" | cut -d' ' -f1)
    [[ -e $stamp ]] && return
    [[ $conda ]] || die "micromamba, mamba or conda must be on PATH"
    mkdir -p "$cache"
    (
        flock 9
        [[ -e $stamp ]] && exit
        [[ -d $target/conda-meta ]] && verb=install
        say "installing from conda-forge into $target: $*"
        "$conda" $verb --yes --prefix "$target" --override-channels --channel conda-forge "$@" >&2 </dev/null
        touch "$stamp"
    ) 9>"$cache/lock"
}

# install_conda FILE [NAME]: the same for an environment file's packages.
install_conda() {
    local packages
    mapfile -t packages < <(conda_list "$1")
    install_conda_packages "${2:-conda}" "${packages[@]}"
}

# provision [FOLDER]: installs what the product needs, or what FOLDER's lists add to that.
provision() {
    if [[ $toolchain == debian ]]; then
        install_debian_list "${1:-$root}/debian-packages.txt"
        return
    fi
    type -P cc >/dev/null || install_debian gcc libc6-dev
    install_conda "${1:-$root}/environment.yml"
}

# build_in FOLDER [CMAKE_OPTION…]: configures on first use or with options, and builds what changed.
build_in() {
    local folder=$1
    shift
    mkdir -p "$folder"
    (
        flock 9
        if (($#)) || [[ ! -e $folder/build.ninja ]]; then
            "$prefix/bin/cmake" -S "$root" -B "$folder" -G Ninja --log-level=WARNING \
                -DCMAKE_MAKE_PROGRAM="$prefix/bin/ninja" -DCMAKE_PREFIX_PATH="$prefix" \
                -DPKG_CONFIG_EXECUTABLE="$prefix/bin/pkg-config" -DPython_EXECUTABLE="$python" "$@" >&2
        fi
        "$prefix/bin/ninja" -C "$folder" >&2
    ) 9>"$folder/lock"
}
