#pragma once

// For a function of plain loops over the scalar formulas that other code uses too: it is compiled for each instruction
// set, and chosen at run time. Its source is named in attnparity_vectorise().
// The thread sanitizer cannot run the code that chooses.
#if defined(__x86_64__) && defined(__GNUC__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define ATTNPARITY_VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default"), flatten))
#else
#define ATTNPARITY_VECTORISED
#endif
