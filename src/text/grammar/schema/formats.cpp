#include <fmt/format.h>

#include <map>

#include "text/grammar/schema/pattern.h"

namespace quire::text::schema {
namespace {

// Dots part labels, and `last` comes after them.
std::string domain_name(int longest_label, int least_dots, int most_dots, const std::string& last) {
  return fmt::format(R"(([a-zA-Z0-9]([a-zA-Z0-9-]{{0,{}}}[a-zA-Z0-9])?\.){{{},{}}}{})", longest_label - 2, least_dots,
                     most_dots, last);
}

// All eight groups, or up to seven around a "::".
std::string ipv6_address() {
  const auto groups = [](int least, int most) {
    return most == 0 ? "" : fmt::format("({0}(:{0}){{{1},{2}}})", "[0-9a-fA-F]{1,4}", least - 1, most - 1);
  };
  std::string options = groups(8, 8) + "|" + groups(7, 7) + "::";
  for (int before = 0; before < 7; ++before)
    options += "|" + groups(before, before) + "::" + groups(1, 7 - before) + "?";
  return "(" + options + ")";
}

// Those that every dialect reads, with groups one level deep.
std::string regular_expression() {
  const std::string set = R"(\[\^?(a-z|A-Z|0-9|[\w .,:/@]|\\[dws.-])+\])";
  const std::string atom = R"(([\w .,:;/@#%&=<>!~'"-]|\\[dwsDWS.*+?()[\]{}|^$\\/]|)" + set + ")";
  const std::string count = R"(([*+?]|\{\d{1,2},?\})?)";
  const std::string group = R"(\((\||)" + atom + count + R"()*\))";
  return R"(([|^$]|()" + atom + "|" + group + ")" + count + ")*";
}

// Each admits the usual spellings, not all legal ones, and bounds its parts so that a small model comes to an end.
std::map<std::string, std::string, std::less<>> known_formats(bool any_scheme) {
  const std::string day = R"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
  const std::string leap_year = R"([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)";
  const std::string date = R"(([1-9]\d{3}-()" + day + ")|(" + leap_year + ")-02-29)";
  const std::string minute = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = minute + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + minute + ")";
  const std::string hours = R"(T(?!$)(\d{1,6}H)?(\d{1,6}M)?(\d{1,9}(\.\d{1,6})?S)?)";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string ipv4 = octet + R"((\.)" + octet + "){3}";
  const std::string ipv6 = ipv6_address();
  const std::string ipv4_range = ipv4 + R"((/([12]?\d|3[0-2]))?)";
  const std::string ipv6_range = ipv6 + R"((/([1-9]?\d|1[01]\d|12[0-8]))?)";
  // A last label that starts with a digit may be read as an address.
  const std::string last_label = "[a-zA-Z]([a-zA-Z0-9-]{0,30}[a-zA-Z0-9])?";
  // These two keep within the 253 characters that a name or an address may have.
  const std::string hostname = domain_name(40, 0, 5, last_label);
  const std::string email = R"((?=[^@]{1,64}@)[\w+'-]+(\.[\w+'-]+)*@)" + domain_name(40, 1, 4, "[a-zA-Z]{2,18}");
  const std::string port = R"((:([1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?)";
  const std::string server = "(" + domain_name(63, 0, 5, last_label) + "|" + ipv4 + R"(|\[)" + ipv6 + R"(\]))" + port;
  const std::string path_text = R"(([\w.~/?=&+!$'()*,;:@-]|%[0-9a-fA-F]{2})*)";
  const std::string path = "([/?]" + path_text + ")?(#" + path_text + ")?";
  const std::string origin = (any_scheme ? "[a-z][a-z0-9+.-]*://" : "https?://") + server;
  const std::string without_host =
      any_scheme ? "|[a-z][a-z0-9+.-]*:(///|(?!//))" + path_text + "(#" + path_text + ")?" : "";
  const std::string uri = origin + path + without_host;
  const std::string uri_reference = "(" + origin + R"(|(?!//)[\w.~-]*))" + path + without_host;
  const std::string pointer = "(/([^/~]|~[01])*)*";
  const auto base64 = [](const std::string& digit) { return fmt::format("({0}{{4}})*({0}{{2}}==|{0}{{3}}=)?", digit); };
  const auto uuid = [](const std::string& version, const std::string& variant) {
    return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]", version, variant);
  };
  std::map<std::string, std::string, std::less<>> formats{
      {"base64", base64("[A-Za-z0-9+/]")},
      {"base64url", base64(R"([\w-])")},
      {"date", date},
      {"time", time},
      {"date-time", date + "T" + time},
      {"duration", R"(P\d{1,4}W|P(?!$)(\d{1,4}Y)?(\d{1,4}M)?(\d{1,6}D)?()" + hours + ")?"},
      {"email", email},
      {"name-email", R"([^\x00-\x20<>@,;:."()[\]\\][^\x00-\x1f<>@,;:."()[\]\\]{0,63} <)" + email + ">"},
      {"fraction", R"(-?\d{1,19}(/[1-9]\d{0,18}|\.\d{1,15})?)"},
      {"hostname", hostname},
      {"ipv4", ipv4},
      {"ipv6", ipv6},
      {"ipvanyaddress", ipv4 + "|" + ipv6},
      {"idn-email", email},
      {"idn-hostname", "(?!.*--)" + hostname},
      {"uri", uri},
      {"iri", uri},
      {"uri-reference", uri_reference},
      {"iri-reference", uri_reference},
      {"uri-template", R"(([\w.~/?#=&+!$()*,;:@-]|%[0-9a-fA-F]{2}|\{[+#./;?&]?\w+(,\w+)*\})*)"},
      {"json-pointer", pointer},
      {"relative-json-pointer", "(0|[1-9]{1,3})(#|" + pointer + ")"},
      {"regex", regular_expression()},
      {"uuid", uuid("[0-9a-fA-F]", "[0-9a-fA-F]")},
  };
  for (const std::string kind : {"interface", "network"}) {
    formats["ipv4" + kind] = ipv4_range;
    formats["ipv6" + kind] = ipv6_range;
    formats["ipvany" + kind] = fmt::format("{}|{}", ipv4_range, ipv6_range);
  }
  for (const std::string version : {"1", "3", "4", "5", "6", "7", "8"})
    formats["uuid" + version] = uuid(version, "[89abAB]");
  return formats;
}

}  // namespace

std::string format_expression(std::string_view format, bool any_scheme) {
  static const auto with_http = known_formats(/*any_scheme=*/false);
  static const auto with_any_scheme = known_formats(/*any_scheme=*/true);
  const auto& formats = any_scheme ? with_any_scheme : with_http;
  const auto found = formats.find(format);
  if (found == formats.end()) return {};
  return "^(" + found->second + ")$";
}

}  // namespace quire::text::schema
