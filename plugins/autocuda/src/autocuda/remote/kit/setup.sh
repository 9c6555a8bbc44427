# Run on the GPU's machine, beside the copy in sent/. It makes code/VERSION/worker, which starts
# that version: in the machine's own Python if that has the requirements, or else by the launcher.
set -eu
for tool in python3 git; do
  command -v "$tool" >/dev/null || { echo "$tool is not on its PATH. Install it." >&2; exit 2; }
done
python3 -c 'import sys; sys.exit(sys.version_info < (3, 10) and "Its python3 is older than 3.10.")'

mkdir -p code
home=$(mktemp -d "code/$1.XXXXXX")
trap 'rm -rf "$home"' EXIT
mkdir "$home/bin" "$home/src"
cp -R sent "$home/src/autocuda"
cp sent/remote/kit/launcher "$home/bin/autocuda"
cp sent/remote/kit/requirements.txt "$home"

if python3 -m pip install --quiet --dry-run --no-index --no-deps --break-system-packages \
  --disable-pip-version-check -r "$home/requirements.txt" >/dev/null 2>&1; then
  entry='import sys; sys.path[0] = sys.argv.pop(1); from autocuda.cli import main; main()'
  start="python3 -c '$entry' \"\${0%/*}/src\""
else
  start="python3 \"\${0%/*}/bin/autocuda\""
fi
echo "exec $start \"\$@\"" >"$home/worker"
sh "$home/worker" --version >&2
[ -e "code/$1" ] || mv "$home" "code/$1"
