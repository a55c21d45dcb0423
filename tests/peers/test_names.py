"""The names of modern C++ functions, against llvm-cxxfilt."""

import re

import pytest
from support import NEWER, analyze, rows, run

LANGUAGE = """
template <class T> concept Small = sizeof(T) <= 8;
template <class T, class U> concept Like = requires(T t) { U(t); };
template <int N> struct Int {};
template <class...> struct List {};
struct Point { int x, y; int sum() const { return x + y; } } origin;

template <Small T> void constrained(T) {}
template <class T> requires Small<T> && (!Like<T, Int<0>>) void before(int) {}
template <class... T> void after(T...) requires (Small<T> && ...) {}
template <class T> void asks(T) requires requires(T a) {
  { a * a } noexcept -> Like<int>; typename List<T>; requires Small<T>;
} {}
template <Small auto V> void value() {}
template <class T, T... V> void values() {}
template <template <class...> class C, class T> void wraps(C<T>) {}
template <const int *P> void points() {}

template <class T> struct Box {
  void only() requires Small<T> {}
  template <class U> void both(U) requires Like<T, U> {}
  friend void pal(Box) requires Small<T> {}
  template <class U> operator U *() const { return nullptr; }
  template <class S> void any(this S &&, int) {}
};

template <class... T> auto fold(T... t) -> decltype((1 + ... + t)) { return 0; }
template <class... T> Int<sizeof...(T)> count(T...) { return {}; }
template <class F, class... T> auto call(F f, T &&...t)
    -> decltype(f(static_cast<T &&>(t)...)) {}
template <class T> auto member(T t) -> decltype(t.x + (&t)->sum()) { return 0; }
template <class T> auto casts(T t) -> decltype((long)t + T() + T{t}) { return 0; }
template <class T> auto steps(T t) -> decltype(t++, -t, t ? t : 0, t > 1) { return 0; }
template <class T> auto sizes(T t) -> Int<sizeof t + noexcept(t + 1)> { return {}; }
template <class T> auto named(T t) -> decltype(Point{.x = t, .y = 2}) { return {}; }
template <int N> void sized(int (*)[N + 1][2], Int<N>) {}
void types(_Float16, void (*)() noexcept, int (Point::*)() &, int (*(*)(long))()) {}
long double operator""_km(long double x) { return x; }

void use() {
  constrained(1); before<int>(1); after(1, 'a'); asks(1); wraps(List<int>{});
  value<'a'>(); value<Point{1, 2}>(); value<&Point::x>(); values<long, -4, 5>();
  points<&origin.y>();
  Box<int> box; box.only(); box.both(1); pal(box); (void)(char *)box; box.any(1);
  fold(1, 2); count(1, 2); call([](int, char) {}, 1, 'a'); member(origin);
  casts(1); steps(1); sizes(1); named(1); sized(nullptr, Int<4>{});
  []<class T, int N>(T, Int<N>) {}(1, Int<2>{});
  [](auto, auto &&...) {}(1, 2, 'c');
}
"""

MODULE = """
export module geo.shapes;
export namespace geo {
struct Circle { Circle(); virtual ~Circle(); struct Inner {}; };
Circle::Circle() {}
Circle::~Circle() {}
template <class T> struct Bag { void add(T, Circle::Inner) {} };
bool operator==(Circle, Circle) { return [] { return true; }(); }
}
struct Top {};
void fill(geo::Bag<Top> bag) { bag.add({}, {}); }
geo::Circle unit;
"""

LIBRARY = """
#include <algorithm>
#include <expected>
#include <format>
#include <generator>
#include <ranges>
#include <variant>
#include <vector>
namespace views = std::views;
struct Row { int id; auto operator<=>(const Row &) const = default; };
std::generator<int> numbers() { co_yield 1; }

std::string use(std::vector<Row> rows, std::variant<int, Row> either) {
  std::ranges::sort(rows, {}, &Row::id);
  auto odd = numbers() | views::filter([](int n) { return n % 2; }) | views::take(3)
      | std::ranges::to<std::vector>();
  for (auto [n, row] : views::zip(odd, rows) | views::reverse) row.id = n;
  std::visit([]<class T>(T &&) {}, either);
  auto sum = std::expected<int, Row>(1).transform([](auto n) { return n + 1; });
  return std::format("{} {}", odd, *sum);
}
"""

# What the tools spell differently, each with a spelling to compare them by.
RESPELLINGS = {
    r" \[clone [^]]*\]| \(\.[\w.]+\)$": "",
    r" requires .*": "",
    r"\{parm#\d+\}|\bfp\d*\b": "parameter",
    r"'(lambda|unnamed)\d*'|\{(lambda|unnamed)(?: type)?": r"\1\2",
    r"#\d+\}": "",
    r"(auto|\$[TN]+):?\d*": r"\1",
    r"decltype\(nullptr\)": "std::nullptr_t",
    r"\.\.\.": "",
}

# LLVM fixes what a template parameter means where it is first mangled. If that is in a
# constraint or a lambda, it prints `T` or `auto` wherever the name refers back to it.
UNRESOLVED_PARAMETER = re.compile(r"\b(T\d*|TL\d+_\d*)\b|'lambda\d*'[^:]*(auto|\$T)")
# If that is in an enclosing function, it prints that function's argument. It also adds
# that function's return type.
LOCAL_TO_A_TEMPLATE = re.compile(r">\(.*\)[ a-z&]*::")


def words(name):
    """Parentheses are left out, since LLVM prints only those that precedence needs."""
    for pattern, spelling in RESPELLINGS.items():
        name = re.sub(pattern, spelling, name)
    return re.findall(r"[\w$]+|[^\s(){}]", name)


def demangled_by(*tool, symbols):
    return run(*tool, input="\n".join(symbols)).stdout.splitlines()


def build(compiler, source, level, folder):
    """Builds a shared library. Both compilers get the headers of gcc 16."""
    if compiler == "gcc":
        command = [NEWER / "g++", "-fmodules", "-x", "c++"]
    else:
        [headers] = NEWER.parent.glob("lib/gcc/*/*/include/c++")
        [target_headers] = headers.glob("*-linux-gnu")
        language = "c++-module" if source is MODULE else "c++"
        command = ["clang++-22", "-nostdinc++", "-x", language]
        command += ["-isystem", headers, "-isystem", target_headers]

    (folder / "names.cpp").write_text(source)
    flags = ["-std=c++26", level, "-fPIC", "-shared"]
    run(*command, *flags, "names.cpp", "-o", "names.so", cwd=folder)
    return folder / "names.so"


@pytest.mark.parametrize("compiler", ["clang", "gcc"])
@pytest.mark.parametrize(
    ("source", "level", "least_count"),
    [
        pytest.param(LANGUAGE, "-O0", 25, id="language"),
        pytest.param(MODULE, "-O0", 6, id="module"),
        pytest.param(LIBRARY, "-O0", 800, id="library"),
        pytest.param(LIBRARY, "-O2", 50, id="optimised-library"),
    ],
)
def test_every_name_means_what_llvm_says(
    compiler, source, level, least_count, tmp_path
):
    database = analyze(tmp_path / "out", build(compiler, source, level, tmp_path))

    functions = rows(database, "SELECT name, demangled FROM functions")
    # A stub such as `f@PLT` repeats a name that is defined here or in another library.
    ours = {row[0]: row[1] for row in functions if re.fullmatch(r"_Z[^@]+", row[0])}
    llvms = demangled_by("llvm-cxxfilt-22", symbols=ours)
    gnus = demangled_by(NEWER / "x86_64-conda-linux-gnu-c++filt", "-i", symbols=ours)

    agreed = 0
    for (symbol, name), llvm, gnu in zip(ours.items(), llvms, gnus, strict=True):
        assert name != symbol
        # Where LLVM is wrong, c++filt decides.
        if words(name) in (words(llvm), words(gnu)):
            agreed += 1
            continue
        # Neither reads a constraint in which clang has miscounted its substitutions.
        if llvm == gnu == symbol:
            continue
        # Where both are wrong, each identifier must at least be one that LLVM found.
        assert UNRESOLVED_PARAMETER.search(llvm) or LOCAL_TO_A_TEMPLATE.search(llvm)
        found = {"auto", *re.findall(r"\w+", llvm)}
        assert set(filter(str.isidentifier, words(name))) <= found, symbol
    assert len(ours) >= least_count
    assert agreed >= 0.85 * len(ours)
