// What a search finds among names. A word is looked for in the name proper: every
// C++ function that takes a string has "allocator" among its argument types.

/**
 * @param {string} text In any case.
 * @returns {(forms: NameForms) => boolean}
 */
function nameMatcher(text) {
  const wanted = text.trim().toLowerCase();
  const [beforeArguments] = wanted.split(/[<(]/);
  return ({ name, short, bare = short }) => {
    const proper = bare.toLowerCase();
    if (proper.includes(wanted) || short.toLowerCase() === wanted) {
      return true;
    }
    if (beforeArguments === wanted) {
      return false;
    }
    const isOfName = proper.includes(beforeArguments);
    return [short.toLowerCase(), name.toLowerCase()].some((form) =>
      isOfName ? form.includes(wanted) : form.startsWith(wanted),
    );
  };
}

/**
 * A mangled symbol spells the argument types too, so it is found only from its
 * start.
 * @param {string} text In any case.
 * @returns {(symbol: string) => boolean}
 */
function symbolMatcher(text) {
  const wanted = text.trim().toLowerCase();
  return (symbol) =>
    /^_[ZR]/.test(symbol)
      ? symbol.toLowerCase().startsWith(wanted)
      : symbol.toLowerCase().includes(wanted);
}
