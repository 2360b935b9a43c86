# Shell functions that fetch pinned packages with pip. Each folder is fetched once, and appears whole or not at all.

install() { pip install --quiet --no-deps --root-user-action=ignore "$@"; }

in_folder() {
  folder=build/$1
  shift
  [ -d "$folder" ] && return
  rm -rf "$folder.part"
  install --target "$folder.part" "$@"
  mv "$folder.part" "$folder"
}

# sources PARENT PACKAGE VERSION PATH...: keeps those files and folders in build/PARENT/PACKAGE-VERSION. Nothing is built.
sources() {
  folder=build/$1/$2-$3 requirement=$2==$3
  shift 3
  [ -d "$folder" ] && return
  rm -rf "$folder.part"
  FLASH_ATTENTION_SKIP_CUDA_BUILD=TRUE pip download --quiet --no-deps --no-build-isolation --dest "$folder.part/archive" "$requirement"
  python - "$folder.part" "$@" <<'END'
import pathlib, shutil, sys, tarfile, zipfile
folder, names = pathlib.Path(sys.argv[1]), sys.argv[2:]
(path,) = (folder / "archive").iterdir()
root = path.parent
if zipfile.is_zipfile(path):
    archive = zipfile.ZipFile(path)
    archive.extractall(root, [member for member in archive.namelist() if member.startswith(tuple(names))])
else:
    tarfile.open(path).extractall(root, filter="data")
    root /= path.name.removesuffix(".tar.gz")
for name in names:
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).rename(folder / name)
shutil.rmtree(path.parent)
END
  mv "$folder.part" "$folder"
}
