#include "server/chat/content.h"

#include "text/chat/turns.h"

namespace quire::server {

std::string read_text_or_parts(const Fields& owner, std::string_view name,
                               const std::function<std::string(const Fields& part)>& text_of_part) {
  const Json& content = owner.required(name);
  if (content.is_string()) return content.get<std::string>();
  if (!content.is_array()) owner.refuse(name, "must be a string or an array, not " + describe(content));
  std::string text;
  for (const Fields& part : owner.objects(name)) text::append_part(text, text_of_part(part));
  return text;
}

}  // namespace quire::server
