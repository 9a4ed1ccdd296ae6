#include <map>

#include "server/ops/routes.h"

namespace quire::server {

void get_page(const ExchangePtr& exchange) {
  using namespace std::string_view_literals;
  static const std::map<std::string_view, std::string_view> kFiles{
#include "web_files.inc"
  };
  static const std::map<std::string_view, std::string_view> kTypes{{".html", "text/html; charset=utf-8"},
                                                                   {".css", "text/css; charset=utf-8"},
                                                                   {".js", "text/javascript; charset=utf-8"},
                                                                   {".svg", "image/svg+xml"}};
  const std::string_view path = exchange->head().path;
  const auto file = kFiles.find(path == "/" ? "index.html" : path.substr("/app/"sv.size()));
  if (file == kFiles.end()) fail(Fault::not_found, "the web page has no such file");
  // With Trusted Types, only the page's sanitiser may turn text into markup.
  exchange->add_header("content-security-policy",
                       "default-src 'self'; media-src blob:; frame-src 'none'; object-src 'none'; base-uri 'none'; "
                       "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; "
                       "trusted-types dompurify");
  // A browser would otherwise look up the host of each link in a reply, before any click.
  exchange->add_header("x-dns-prefetch-control", "off");
  exchange->add_header("cache-control", "no-cache");
  exchange->reply(kTypes.at(file->first.substr(file->first.rfind('.'))), file->second);
}

}  // namespace quire::server
