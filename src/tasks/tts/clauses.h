#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace quire::tasks {

struct Clause {
  std::string text;
  std::string mark;  // one of . , ; : ? and !, or empty
};

// A Piper voice takes its pauses and its tune from the marks between clauses, which espeak-ng's phonemes leave out. The
// clauses join to `sentence`, in which only the last full stop ends one: the others belong to abbreviations.
std::vector<Clause> clauses_of(std::string_view sentence);

}  // namespace quire::tasks
