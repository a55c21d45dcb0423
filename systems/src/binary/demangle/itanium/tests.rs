//! The names are of small programs, as clang 22 and gcc 16 mangle them.

use super::demangle;
use crate::core::limits;

fn check(cases: &[(&str, &str)]) {
    for (name, expected) in cases {
        assert_eq!(demangle(name).as_deref(), Some(*expected), "{name}");
    }
}

/// Expected values are those of `c++filt -i`.
#[test]
fn reads_each_common_form() {
    check(&[
        (
            "_ZN1a1BC2IJiRKcEEEDpOT_",
            "a::B::B<int, char const&>(int&&, char const&)",
        ),
        ("_ZN1a4ListIiJEE4pushEOi", "a::List<int>::push(int&&)"),
        (
            "_ZNSt6vectorISsSaISsEE9push_backERKSs",
            "std::vector<std::string, std::allocator<std::string> >::push_back(std::string const&)",
        ),
        (
            "_ZNSsC1EPKc",
            "std::basic_string<char, std::char_traits<char>, std::allocator<char> >::basic_string(char const*)",
        ),
        (
            "_ZN12_GLOBAL__N_11S4nameB5cxx11Ev",
            "(anonymous namespace)::S::name[abi:cxx11]()",
        ),
        (
            "_Z1fPFviEM1AKFivERA3_A4_Kc",
            "f(void (*)(int), int (A::*)() const, char const (&) [3][4])",
        ),
        ("_Z1fILb1ELj3ELin2EL1E7EEvv", "void f<true, 3u, -2, (E)7>()"),
        (
            "_ZZ1fIiEvT_ENKUlPcE0_clES1_",
            "f<int>(int)::{lambda(char*)#2}::operator()(char*) const",
        ),
        (
            "_Z1gIZ1fIiEvT_EUlvE_EvS1_",
            "void g<f<int>(int)::{lambda()#1}>(f<int>(int)::{lambda()#1})",
        ),
        ("_ZlsI1AEbRT_i", "bool operator<< <A>(A&, int)"),
        ("_ZNKR1AcvPKcEv", "A::operator char const*() const &"),
        ("_ZThn8_N1AD0Ev", "non-virtual thunk to A::~A()"),
        ("_ZL1fv.isra.0.cold", "f() [clone .isra.0] [clone .cold]"),
    ]);
}

/// Expected values are those of `llvm-cxxfilt`, up to its ` requires`.
#[test]
fn constraints_are_left_out() {
    check(&[
        (
            "_Z11constrainedITk5SmalliEvT_",
            "void constrained<int>(int)",
        ),
        ("_Z11small_valueITnDk5SmallLi3EEvv", "void small_value<3>()"),
        ("_Z9wraps_oneITtTyE4ListEvv", "void wraps_one<List>()"),
        (
            "_Z6valuesITpTnDaJLi1ELb1ELj2EEEvv",
            "void values<1, true, 2u>()",
        ),
        (
            "_Z3allIJicEEvDpT_Qfraa5SmallIS0_E",
            "void all<int, char>(int, char)",
        ),
        (
            "_ZN3BoxIiE4bothIiEEvT_Q4LikeIS2_TL0__E",
            "void Box<int>::both<int>(int)",
        ),
        (
            "_Z4asksIiEvT_QrQS0_S0__Xplfp_fp0_Xmlfp_fp0_NR4LikeIiET4ListIJS0_EEQ5SmallIS0_EE",
            "void asks<int>(int)",
        ),
        (
            "_ZN3BoxIiEF3palES0_Q5SmallIT_E",
            "Box<int>::friend pal(Box<int>)",
        ),
    ]);
}

/// Expected values are those of `llvm-cxxfilt`.
#[test]
fn reads_modules_and_other_new_forms() {
    check(&[
        (
            "_ZGIW3geoW6shapesWP6detail",
            "initializer for module geo.shapes:detail",
        ),
        (
            "_ZN3geoW3geoW6shapes6CircleD1Ev",
            "geo::Circle@geo.shapes::~Circle()",
        ),
        (
            "_ZN3geoW3geoW6shapes3BagIS1_3TopE3addES3_NS_S1_6Circle5InnerE",
            "geo::Bag@geo.shapes<Top@geo.shapes>::add(Top@geo.shapes, geo::Circle@geo.shapes::Inner)",
        ),
        (
            "_ZNH4Self3anyIRS_EEvOT_i",
            "void Self::any<Self&>(this Self&, int)",
        ),
        ("_ZDC5first6secondE", "[first, second]"),
        (
            "_Z4bitsDB7_DU99_U7_AtomiciPU3AS1i",
            "bits(_BitInt(7), unsigned _BitInt(99), int _Atomic, int AS1*)",
        ),
        (
            "_Z5valueITnDaXtl5PointLi1ELi2EEEEvv",
            "void value<Point{1, 2}>()",
        ),
        (
            "_Z5valueITnDaXadL_ZNK5Point3sumEvEEEvv",
            "void value<&Point::sum() const>()",
        ),
        (
            "_Z5countIJiiEE3IntIXsZT_EEDpT_",
            "Int<sizeof...(int, int)> count<int, int>(int, int)",
        ),
        (
            "_Z5maybeILb0EEvPDOT_EFvvE",
            "void maybe<false>(void (*)() noexcept(false))",
        ),
        ("_Zli3_kme", "operator\"\" _km(long double)"),
    ]);
}

/// Expected values are those of `c++filt -i`.
#[test]
fn reads_expressions_and_lambdas() {
    check(&[
        (
            "_Z9fold_fromIJiiEEDTfLplLi1Efp_EDpT_",
            "decltype (((1)+...+{parm#1})) fold_from<int, int>(int, int)",
        ),
        (
            "_Z5sizedILi4EEvRAT__iPAplT_Li1E_A2_i",
            "void sized<4>(int (&) [4], int (*) [(4)+(1)][2])",
        ),
        (
            "_Z5namedIiEDTtl5Pointdi1xfp_di1yLi2EEET_",
            "decltype (Point{.x={parm#1}, .y=(2)}) named<int>(int)",
        ),
        (
            "_Z6memberI5PointEDTplpldtfp_1xclptadfp_3sumEixdtfp_5cellsLi1EET_",
            "decltype ((({parm#1}.x)+(((&{parm#1})->sum)()))+(({parm#1}.cells)[1])) member<Point>(Point)",
        ),
        (
            "_Z4callIZ4mainEUlicE_JicEEDTclfp_spscOT0_fp0_EET_DpS2_",
            "decltype ({parm#1}(static_cast<int&&>({parm#2}), static_cast<char&&>({parm#2}))) call<main::{lambda(int, char)#1}, int, char>(main::{lambda(int, char)#1}, int&&, char&&)",
        ),
        (
            "_Z6floatsDF32_DF64xDF128_DF16b",
            "floats(_Float32, _Float64x, _Float128, std::bfloat16_t)",
        ),
        (
            "_ZZN6Holder4withEiEd_NKUlvE_clEv",
            "Holder::with(int)::{default arg#1}::{lambda()#1}::operator()() const",
        ),
        (
            "_ZZ7lambdasIiEvT_ENKUlTyTniS0_3IntIXT0_EEE_clIiLi2EEEDaS0_S2_",
            "auto lambdas<int>(int)::{lambda<typename $T0, int $N1>($T0, Int<$N1>)#1}::operator()<int, 2>(int, Int<2>) const",
        ),
        (
            "_ZZ7lambdasIiEvT_ENKUlPS0_E_cvPFDaS1_EIiEEv",
            "lambdas<int>(int)::{lambda(auto:1*)#1}::operator auto (*)(int*)<int>() const",
        ),
        (
            "_ZTch0_v0_n24_N4Both4copyEv",
            "covariant return thunk to Both::copy()",
        ),
    ]);
}

/// `llvm-cxxfilt` prints `T` or another function's argument for these, so the expected parameters
/// are those of the source.
#[test]
fn a_substituted_template_parameter_takes_the_argument_of_where_it_is_used() {
    check(&[
        (
            "_Z4headIiQaa5SmallIT_Ent7same_asIS0_cEEvS0_",
            "void head<int>(int)",
        ),
        (
            "_ZN5ChildCI23BoxIiEITk4LikeIT_EiEES2_",
            "Child::Box<int>(int)",
        ),
        (
            "_Z5takesIZ7lambdasIiEvT_EUlPS1_E_EvS1_",
            "void takes<lambdas<int>(int)::{lambda(auto:1*)#1}>(lambdas<int>(int)::{lambda(auto:1*)#1})",
        ),
    ]);
}

/// Both are `template <class T> Int<Size<T>::value> f(T *, T *)`.
#[test]
fn each_compiler_counts_the_scope_of_a_name_its_own_way() {
    let expected = "Int<Size<int>::value> f<int>(int*, int*)";
    check(&[
        ("_Z1fIiE3IntIXsr4SizeIT_EE5valueEEPS1_S3_", expected),
        ("_Z1fIiE3IntIXsr4SizeIT_E5valueEEPS2_S5_", expected),
    ]);
}

#[test]
fn every_kind_of_nesting_is_limited() {
    let nested = |start: &str, opening: &str| format!("{start}{}", opening.repeat(10_000));
    for name in [
        nested("_Z1fIX", "ng"),
        nested("_Z1fIX", "gs"),
        nested("_Z1fIX", "rqQ"),
        nested("_Z1fI", "J"),
        nested("_Z1fI", "Tp"),
        nested("_Z1fI", "Tk1aI"),
        nested("_Z1fI", "L_Z1fI"),
        nested("_Z1f", "U1a"),
        nested("_Z1f", "Dp"),
        nested("_Z1f", "NDTsr"),
        nested("_Z", "Th0_"),
        nested("_Z", "N1aCI1"),
        nested("_Z", "N1acv"),
        nested("_Z", "Ul"),
    ] {
        assert_eq!(demangle(&name), None, "{}", &name[..20]);
    }
}

/// Each level is read twice, so these would take 2^40 steps.
#[test]
fn reading_again_is_limited() {
    let levels = 40;
    assert!(3 * levels < limits::NESTING);
    let expansions = format!(
        "_Z1fIJiiEEv{}i{}",
        "Dp1aIT_".repeat(levels),
        "E".repeat(levels)
    );
    let conversions = format!("_Z{}i{}v", "N1acvT_I".repeat(levels), "EE".repeat(levels));
    assert_eq!(demangle(&expansions), None);
    assert_eq!(demangle(&conversions), None);
}

#[test]
fn a_name_cut_or_damaged_anywhere_does_not_panic() {
    let name =
        "_ZNW1m1AIJiRA2_cEEcvT_ITk1CPDoFvvEQrQT__Xplfp_Li1ENEEEDTtlS1_di1xsrS2_1yEEDpOT0_.cold";
    for position in 0..name.len() {
        let (start, end) = name.split_at(position);
        demangle(start);
        for damage in ["é", "E", "S_", "T_", "1"] {
            demangle(&format!("{start}{damage}{end}"));
        }
    }
}
