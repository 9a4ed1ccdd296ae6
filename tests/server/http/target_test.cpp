#include "server/http/target.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace quire::server {
namespace {

RequestHead head_of_target(std::string_view target) {
  RequestHead head;
  read_target(target, head);
  return head;
}

TEST(Target, IsDecodedInOriginAndAbsoluteForm) {
  for (const std::string start : {"", "http://localhost:8080", "http://[::1]"}) {
    const RequestHead head = head_of_target(start + "/v1//models/a%2Fb+c?model=x%2By+z&flag&model=second");
    EXPECT_EQ(head.path, "/v1//models/a/b+c");
    EXPECT_EQ(head.query_value("model"), "x+y z");
    EXPECT_EQ(head.query_value("flag"), "");
    EXPECT_EQ(head.query_value("other"), std::nullopt);
  }
  EXPECT_EQ(head_of_target("//v1/models").path, "//v1/models");
  EXPECT_EQ(head_of_target("/app/../admin").path, "/app/../admin");
  EXPECT_EQ(head_of_target("*").path, "*");
}

TEST(Target, KeepsCharactersThatClientsLeaveUnescaped) {
  EXPECT_EQ(head_of_target("/v1/models/größe|{x}%20#y").path, "/v1/models/größe|{x} #y");
  EXPECT_EQ(head_of_target("/health?load=100%&a[]=1").query_value("load"), "100%");
  EXPECT_EQ(head_of_target("/v1/models/a%20b?load=100%").path, "/v1/models/a b");
  EXPECT_EQ(head_of_target("http://[::1]/%%41%4?a[]=1").path, "/%A%4");
}

// A proxy may be guarding a route by its spelling.
TEST(Target, GivesARouteNoOtherSpelling) {
  for (const char* target : {"x:/admin/pool", "http:/admin/pool", "localhost:8080"}) {
    EXPECT_EQ(head_of_target(target).path, target);
  }
  EXPECT_EQ(head_of_target("http://localhost/admin/pool#x").path, "/admin/pool#x");
  EXPECT_NE(head_of_target("http://localhost?x=/admin/pool").path, "/admin/pool");
}

TEST(Target, TakesAnyByte) {
  for (int byte = 1; byte < 256; ++byte) {
    const std::string text(1, static_cast<char>(byte));
    EXPECT_EQ(head_of_target(fmt::format("/a{0}?{0}", text)).path, text == "?" ? "/a" : "/a" + text) << byte;
  }
}

}  // namespace
}  // namespace quire::server
