#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/tokenizer.h"

namespace quire::text {

// A model that means a marker writes its special token. One that pieces the same spelling together from other tokens
// is quoting it, perhaps from a page that it was given. The guard breaks such a spelling, so that no parser reads it.
class MarkerGuard {
 public:
  // Does nothing unless the tokenizer has a special token of this spelling, which must outlive the guard.
  void watch(std::string_view marker, const Tokenizer& tokenizer);
  // The text of the next token, behind a break if it would finish a marker that an earlier token began.
  std::string push(std::string_view text);
  static void remove_breaks(std::string& text);

 private:
  std::vector<std::string_view> markers_;
  std::size_t longest_ = 0;
  std::string tail_;  // of the text so far
};

}  // namespace quire::text
