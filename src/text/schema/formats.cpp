#include <algorithm>
#include <map>

#include "base/error.h"
#include "text/schema/pattern.h"

namespace quire::text::schema {
namespace {

// Each admits the usual spellings, not all legal ones, and bounds its parts so that a small model comes to an end.
std::map<std::string, std::string, std::less<>> known_formats() {
  const std::string day = R"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
  const std::string leap_year = R"([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)";
  const std::string date = R"(([1-9]\d{3}-()" + day + ")|(" + leap_year + ")-02-29)";
  const std::string minute = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = minute + R"(:[0-5]\d(\.\d{1,6})?(Z|[+-])" + minute + ")";
  const std::string host = R"(([a-z0-9]{1,15}[.-]){0,3}[a-z0-9]{1,15}\.[a-z]{2,12})";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string ipv4 = octet + R"((\.)" + octet + "){3}";
  const std::string ipv6 =
      "[0-9a-f]{1,4}(:[0-9a-f]{1,4}){7}|([0-9a-f]{1,4}(:[0-9a-f]{1,4}){0,3})?::"
      "([0-9a-f]{1,4}(:[0-9a-f]{1,4}){0,2})?";
  const std::string uri = "https?://" + host + R"((:[1-9]\d{0,3})?(/([\w.~/?=&+-]|%[0-9A-F]{2})*(#[\w-]*)?)?)";
  const auto uuid = [](const std::string& version, const std::string& variant) {
    return "[0-9a-f]{8}-[0-9a-f]{4}-" + version + "[0-9a-f]{3}-" + variant + "[0-9a-f]{3}-[0-9a-f]{12}";
  };
  std::map<std::string, std::string, std::less<>> formats{
      {"date", date},
      {"time", time},
      {"date-time", date + "T" + time},
      {"duration", R"(P(?!$)(\d{1,4}D)?(T(?!$)(\d{1,4}H)?(\d{1,4}M)?(\d{1,6}S)?)?)"},
      {"email", R"(([a-zA-Z0-9]{1,20}[._+-]){0,2}[a-zA-Z0-9]{1,20}@)" + host},
      {"hostname", host},
      {"ipv4", ipv4},
      {"ipv6", ipv6},
      {"ipvanyaddress", ipv4 + "|" + ipv6},
      {"uri", uri},
      {"uri-reference", uri},
      {"uuid", uuid("[0-9a-f]", "[0-9a-f]")},
  };
  for (const std::string version : {"1", "3", "4", "5", "6", "7", "8"})
    formats["uuid" + version] = uuid(version, "[89ab]");
  return formats;
}

}  // namespace

std::string format_expression(std::string_view format) {
  constexpr std::string_view kFreeText[] = {"binary", "password", "path", "file-path", "directory-path"};
  if (std::ranges::count(kFreeText, format) > 0) return {};
  static const auto formats = known_formats();
  const auto found = formats.find(format);
  if (found == formats.end()) reject("the 'format' {} is not supported", format);
  return "^(" + found->second + ")$";
}

}  // namespace quire::text::schema
