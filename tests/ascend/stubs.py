"""Let MindSpore's real Ascend plugin load and compile graphs on a Linux machine without an NPU.

    python tests/ascend/stubs.py build DIR
    python tests/ascend/stubs.py run DIR [--soc Ascend910B1] [--cores 16] [--devices 8] [--trace] -- COMMAND...

`build` writes libraries that have the names of CANN's, and functions that report success and do nothing.
NOTHING IS COMPUTED: an operator's output is whatever its memory held. Build again when MindSpore changes.
"""

import argparse
import importlib.util
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

MAIN_LIBRARY = "libascendcl.so"  # holds every function; the other libraries only point to it
# What MindSpore looks up by name at run time, which no symbol table shows.
LOOKED_UP = re.compile(rb"(?<=\0)(acl[A-Za-z0-9]+|Hccl[A-Za-z]+|\w*HugeMem(?:ThreadLocal)?)(?=\0)")
OPENED = re.compile(rb"(lib(?:acl_\w+|opapi)\.so)\0")
# The plugin, and the parts of MindSpore that it opens later. What these link to is followed from here.
PLUGINS = re.compile(r"lib(mindspore_(ascend|graph_ir|ge_backend|internal_kernels)|hccl_plugin|d_collective)\.so")
NOT_CANN = re.compile(r"_?Py|_Z\w*9mindspore")  # left undefined for the interpreter and for MindSpore itself

HEADER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#define TRACE(format, ...) \
    if (getenv("STUB_TRACE")) fprintf(stderr, "stub[%d] " format "\n", getpid(), ##__VA_ARGS__)
static long number(const char *name) { return getenv(name) ? atol(getenv(name)) : 0; }
/* Between the ranks of one node, through a named pipe for each message. It waits for them without a limit. */
static void broadcast(char *data, long bytes, long root) {
    static int messages;
    char path[4096];
    long me = number("RANK_ID"), message = ++messages;
    for (long to = 0; to < number("RANK_SIZE"); to++) {
        if (to == root || (me != root && me != to)) continue;
        snprintf(path, sizeof path, "%s-%ld-%ld", getenv("STUB_PIPES"), message, to);
        mkfifo(path, 0600);
        FILE *pipe = fopen(path, me == root ? "w" : "r");
        if (!pipe || (me == root ? fwrite(data, 1, bytes, pipe) : fread(data, 1, bytes, pipe)) < bytes) abort();
        fclose(pipe);
        if (me == to) unlink(path);
    }
}
"""
# Every function is `long f(long a, long b, long c, long d)`, which fits any that takes integers and pointers.
# The first pattern that matches a whole name gives its body. After the body it returns 0, CANN's success.
BODIES = {
    "aclrtGetSocName": 'return (long)getenv("STUB_SOC");',
    "aclrtGetDeviceCount": '*(int *)a = number("STUB_DEVICES");',
    "aclrtSetDevice": 'TRACE("aclrtSetDevice %d", (int)a);',
    "aclrtGetMemInfo": "*(long *)b = 61L << 30; *(long *)c = 64L << 30;",
    # The device's memory is the node's. MindSpore takes all of it at once, which is free until it is written.
    "aclrtMalloc(Align32|Host)?": "*(void **)a = mmap(0, b + 4096, PROT_READ | PROT_WRITE,"
    " MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0); return *(void **)a == MAP_FAILED;",
    "aclrtMemcpy(Async)?": "memmove((void *)a, (void *)c, d);",
    # Handles must not be null, and whatever is waited for has happened.
    r"aclrt(Create(Stream|Context|Event)\w*|GetCurrentContext)": "*(void **)a = malloc(64);",
    r"aclCreate\w*|aclopCreateAttr|aclrtAllocatorCreateDesc|acltdtCreate\w*": "return (long)malloc(64);",
    "aclrtQueryEventStatus": "*(int *)b = 1;",
    "aclrtStreamQuery": "*(int *)b = 0;",
    r"aclGetRecentErrMsg|\w*AscendString9GetStringEv": 'return (long)"";',
    # Background threads call these in a loop. 207013 says that the queue is empty.
    "aclrtProcessReport": "usleep(100000);",
    r"acltdtReceive\w*": "usleep(200000); return 207013;",
    # Ranks agree on a run through these two, so they do move int32 (type 2) and float32 (4). AllReduce does not.
    "HcclAllGather": 'TRACE("@NAME@"); if ((int)d != 2 && (int)d != 4) return 0;'
    ' memmove((char *)b + 4 * c * number("RANK_ID"), (void *)a, 4 * c);'
    ' for (long i = 0; i < number("RANK_SIZE"); i++) broadcast((char *)b + 4 * c * i, 4 * c, i);',
    "HcclBroadcast": 'TRACE("@NAME@"); if ((int)c == 2 || (int)c == 4) broadcast((char *)a, 4 * b, (int)d);',
    "aclopCompileAndExecute(V2)?": 'TRACE("aclop %s", (char *)a);',
    "aclSetCompileopt": 'TRACE("aclSetCompileopt %d %s", (int)a, (char *)b);',
    r"aclnn\w*GetWorkspaceSize": "",
    r"HcclCommInit\w*": 'TRACE("@NAME@, waiting %ld s", number("HCCL_CONNECT_TIMEOUT"));',
    r"aclnn\w*|Hccl\w*|\w*GEInitialize\w*": 'TRACE("@NAME@");',
    # The graph engine's C++ objects are built at `a`. Zeros are an empty shared_ptr or vector.
    r"_ZN2ge8OperatorC[12]\w*|\w*CreateOperator\w*|\w*7GetDimsEv": "memset((void *)a, 0, 24); return a;",
    r"_ZN2ge(6Tensor|10TensorDesc|5Shape|12AscendString)C[12]\w*|\w*(8GetShape|13GetTensorDesc)Ev": (
        "memset((void *)a, 0, 16); return a;"
    ),
    # An empty std::string of the old ABI (length, capacity, a count that never falls to 0), and an empty std::map.
    r"\w*Operator(7GetName|9GetOpType)Ev": "static long s[8] = {0, 0, 1000000000}; *(long **)a = s + 3; return a;",
    r"\w*StatusFactory8InstanceEv": "static long m[16]; if (!m[3]) m[3] = m[4] = (long)(m + 1); return (long)m;",
    r"\w*IsExistOp\w*": "return 1;",  # so CANN seems to have every operator that MindSpore asks it about
}
# Preloaded: std::thread::hardware_concurrency() asks this, and MindSpore sizes its thread pools by the answer.
CORES = 'int get_nprocs(void) { return number("STUB_CORES"); }'


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def find_mindspore() -> Path:
    spec = importlib.util.find_spec("mindspore")  # without the seconds that an import takes
    if spec is None or spec.origin is None:
        sys.exit(f"error: {sys.executable} has no MindSpore")
    return Path(spec.origin).parent


def symbols(library: Path, kind: str) -> set[str]:
    """List a library's symbols, without their versions and without the weak references that may stay undefined."""
    rows = map(str.split, output_of("nm", "--dynamic", kind, library).splitlines())
    return {row[-1].partition("@")[0] for row in rows if row[-2] not in ("w", "v")}


def survey(mindspore: Path) -> tuple[set[str], set[str]]:
    """Return the libraries and the symbols that the Ascend plugin wants from CANN."""
    shipped = {path.name: path for path in sorted(mindspore.rglob("*.so*"))}
    plugins = [name for name in shipped if PLUGINS.match(name)]
    if not any("ascend" in name for name in plugins):
        sys.exit(f"error: {mindspore} has no Ascend plugin")
    libraries, system, wanted, defined, names = (set[str]() for _ in range(5))
    queue = list(plugins)
    for name in queue:  # grows, to all that the plugins link to
        path = shipped[name]
        for needed in re.findall(r"NEEDED.*\[(.+)\]", output_of("readelf", "--dynamic", path)):
            if needed in shipped and needed not in queue:
                queue.append(needed)
            elif needed not in shipped:  # the names of the system's libraries end in a version, CANN's do not
                (libraries if needed.endswith(".so") else system).add(needed)
        wanted |= symbols(path, "--undefined-only")
        defined |= symbols(path, "--defined-only")
        if name in plugins or re.match("libmindspore_.*ascend", name):
            content = path.read_bytes()
            libraries |= {match.decode() for match in OPENED.findall(content)}
            names |= {match.decode() for match in LOOKED_UP.findall(content)}
    for name in system:
        defined |= symbols(Path(output_of("gcc", f"-print-file-name={name}").strip()), "--defined-only")
    for name in [name.removesuffix("GetWorkspaceSize") for name in names if name.startswith("aclnn")]:
        names |= {name, name + "GetWorkspaceSize"}  # an aclnn operator is a pair, and one name is often derived
    names |= {name.removeprefix("Un") for name in names}  # the linker stores "InitX" as the tail of "UnInitX"
    return libraries, {name for name in (names | wanted) - defined if not NOT_CANN.match(name)}


def define(name: str) -> str:
    if name.startswith("_ZT"):  # a C++ class's vtable or type information
        return f"char {name}[256];"
    body = next((body for pattern, body in BODIES.items() if re.fullmatch(pattern, name)), "")
    return f"long {name}(long a, long b, long c, long d) {{ {body.replace('@NAME@', name)} return 0; }}"


def compile_library(target: Path, source: str, *flags: str) -> None:
    command = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", str(target), *flags]
    subprocess.run(command, input=source, text=True, check=True)


def build(folder: Path) -> None:
    if platform.system() != "Linux" or platform.machine() != "x86_64":  # aarch64 returns C++ objects otherwise
        sys.exit("error: the stub needs Linux on x86-64")
    mindspore = find_mindspore()
    libraries, names = survey(mindspore)
    lib64, hccl = folder / "cann/lib64", folder / "python/hccl"  # MindSpore finds CANN's root by the word "cann"
    for path in (lib64, hccl, folder / "cann/opp", folder / "pipes"):
        path.mkdir(parents=True, exist_ok=True)
    compile_library(lib64 / MAIN_LIBRARY, HEADER + "\n".join(map(define, sorted(names))))
    for name in libraries - {MAIN_LIBRARY}:
        compile_library(lib64 / name, "", "-Wl,--no-as-needed", f"-L{lib64}", f"-l:{MAIN_LIBRARY}")
    # communication.init() imports CANN's Python package for its version. Claim the one MindSpore was built with.
    built_with = next(mindspore.glob("lib/plugin/ascend/custom_ascendc*/version.info")).read_text()
    (hccl / "__init__.py").write_text("")
    (hccl / "sys_version.py").write_text(f"__sys_version__ = {built_with.split('=')[-1].strip()!r}\n")
    compile_library(folder / "cores.so", HEADER + CORES)  # last, so that it marks a finished build
    print(f"built {len(libraries)} libraries with {len(names)} symbols in {folder}")


def environment(folder: Path, soc: str, cores: int, devices: int, trace: bool = False) -> dict[str, str]:
    """Return this process's environment, with the stub in the absolute path `folder` added."""
    environ = dict(os.environ)
    paths = {"LD_LIBRARY_PATH": "cann/lib64", "LD_PRELOAD": "cores.so", "PYTHONPATH": "python"}
    for name, path in paths.items():
        environ[name] = os.pathsep.join(filter(None, [str(folder / path), environ.get(name)]))
    environ["ASCEND_OPP_PATH"] = str(folder / "cann/opp")
    environ["MS_ALLOC_CONF"] = "enable_vmm:False"  # plain allocations, not reserved and mapped addresses
    environ["MS_DEV_RUNTIME_CONF"] = "aclnn_cache_queue_length:0"  # the cache would need real aclnn executors
    environ["STUB_PIPES"] = str(folder / "pipes" / os.urandom(8).hex())
    environ |= {"STUB_SOC": soc, "STUB_CORES": str(cores), "STUB_DEVICES": str(devices)}
    return environ | ({"STUB_TRACE": "1"} if trace else {})


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("build", help="build the stub in DIR").add_argument("folder", metavar="DIR", type=Path)
    run = actions.add_parser("run", help="run the COMMAND after -- over the stubs in DIR")
    run.add_argument("folder", metavar="DIR", type=Path)
    run.add_argument("--soc", default="Ascend910B1", help="the chip; Ascend910ProA is a 910A")
    run.add_argument("--cores", type=int, default=16, help="the node's cores, as MindSpore counts them")
    run.add_argument("--devices", type=int, default=8)
    run.add_argument("--trace", action="store_true", help="print devices, compile options, launches and collectives")
    split = argv.index("--") if "--" in argv else len(argv)
    options, command = parser.parse_args(argv[:split]), argv[split + 1 :]
    folder = options.folder.resolve()
    if re.search(r"[\s:]", str(folder)):
        parser.error("LD_PRELOAD cannot take a path with a space or a colon")
    if options.action == "build":
        build(folder)
    elif not command:
        parser.error("give a command after --")
    elif options.cores < 1 or options.devices < 0:
        parser.error("--cores must be at least 1, and --devices at least 0")
    elif not (folder / "cores.so").is_file():
        parser.error(f"{folder} holds no stub; build it first")
    else:
        environ = environment(folder, options.soc, options.cores, options.devices, options.trace)
        try:
            os.execvpe(command[0], command, environ)
        except OSError as error:
            parser.error(f"cannot run {command[0]}: {error.strerror}")


if __name__ == "__main__":
    main(sys.argv[1:])
