#!/bin/sh
# Make FOLDER/NAME.yaml for each NAME: Dask settings that hold a key and its certificate, and require TLS.
# Use one as `DASK_CONFIG=FOLDER/NAME.yaml COMMAND`. Whoever holds one can run any code on the cluster.
# Files that exist are kept, so run it again with a new name to add a teammate.
set -eu
umask 077

usage() {
    echo "Usage: $0 FOLDER [NAME...]" >&2
    echo "A name has letters, digits, - and _. The default names are scheduler, worker and client." >&2
    exit 2
}

new_key() {
    openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256
}

make_authority() {
    new_key > authority.key
    openssl req -x509 -config /dev/null -key authority.key -subj "/CN=texstore authority" -days 3650 \
        -addext "basicConstraints=critical,CA:TRUE,pathlen:0" -addext "keyUsage=critical,keyCertSign" \
        -out authority.pem
}

# Every Dask process both dials and listens, and none checks host names.
certify() {
    openssl req -x509 -config /dev/null -key /dev/stdin -subj "/CN=$1" -days 730 \
        -CA authority.pem -CAkey authority.key -addext "basicConstraints=critical,CA:FALSE" \
        -addext "keyUsage=critical,digitalSignature" -addext "extendedKeyUsage=serverAuth,clientAuth"
}

indented() {
    printf '%s\n' "$1" | sed 's/^/          /'
}

make_settings() {
    key=$(new_key)
    certificate=$(printf '%s\n' "$key" | certify "$1")
    cat > "./$1.yaml" <<END
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: |
$(indented "$(cat authority.pem)")
      client: &identity
        cert: |
$(indented "$certificate")
        key: |
$(indented "$key")
      scheduler: *identity
      worker: *identity
END
}

case ${1:-} in "" | -*) usage ;; esac
folder=$1
shift
[ $# -gt 0 ] || set -- scheduler worker client
for name; do
    case $name in "" | *[!A-Za-z0-9_-]*) usage ;; esac
done

if [ ! -d "$folder" ]; then
    mkdir -p "$folder"
    echo '*' > "$folder/.gitignore"
fi
cd "$folder"
[ -e authority.pem ] || make_authority
for name; do
    if [ -e "./$name.yaml" ]; then
        echo "Kept $folder/$name.yaml"
    else
        make_settings "$name"
        echo "Wrote $folder/$name.yaml"
    fi
done
