#include "server/http/target.h"

#include <algorithm>
#include <boost/url/encode.hpp>
#include <boost/url/grammar/hexdig_chars.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/pchars.hpp>
#include <boost/url/url_view.hpp>
#include <string>

namespace quire::server {
namespace {

namespace urls = boost::urls;

// A proxy's absolute form, http://host/path, means its path. The host is not read, so it need not be well formed.
std::string_view without_origin(std::string_view target) {
  constexpr std::string_view kAfterScheme = "://";
  const std::size_t scheme_end = target.find(kAfterScheme);
  if (target.starts_with('/') || scheme_end == std::string_view::npos) return target;
  const std::size_t path = target.find_first_of("/?", scheme_end + kAfterScheme.size());
  return target.substr(std::min(path, target.size()));
}

bool starts_with_escape(std::string_view text) {
  return text.size() >= 3 && text[0] == '%' && std::ranges::all_of(text.substr(1, 2), urls::grammar::hexdig_chars);
}

// Browsers and curl send characters that RFC 3986 leaves out, such as '|', a lone '%' or UTF-8. They mean themselves.
std::string with_stray_characters_escaped(std::string_view target) {
  constexpr urls::grammar::lut_chars kPathAndQuery = urls::pchars + '/' + '?';
  std::string escaped;
  for (std::size_t at = 0; at < target.size(); ++at) {
    escaped += starts_with_escape(target.substr(at)) ? "%" : urls::encode(target.substr(at, 1), kPathAndQuery);
  }
  return escaped;
}

}  // namespace

void read_target(std::string_view target, RequestHead& head) {
  target = without_origin(target);
  // Such as "*" or "host:port", which no route has.
  if (!target.starts_with('/')) {
    head.path = target;
    return;
  }
  const std::string spelling = with_stray_characters_escaped(target);
  const urls::url_view url = urls::parse_origin_form(spelling).value();
  head.path = url.path();
  for (const urls::param& parameter : url.params()) head.query.emplace_back(parameter.key, parameter.value);
}

}  // namespace quire::server
