#include "tasks/asr/parakeet/written_language.h"

#include <cstdio>
// This header uses FILE without including <cstdio>, so it must come after that.
#include <cld2/public/compact_lang_det.h>

namespace quire::tasks {

std::optional<std::string> written_language(const std::string& text, const std::set<std::string>& among) {
  bool is_reliable = false;
  const CLD2::Language language =
      CLD2::DetectLanguage(text.c_str(), static_cast<int>(text.size()), /*is_plain_text=*/true, &is_reliable);
  const std::string code = CLD2::LanguageCode(language);
  return is_reliable && among.contains(code) ? std::optional(code) : std::nullopt;
}

}  // namespace quire::tasks
