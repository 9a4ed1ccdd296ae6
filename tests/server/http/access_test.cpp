#include "server/http/access.h"

#include <gtest/gtest.h>

#include "server/openai/dialect.h"

namespace quire::server {
namespace {

int access_status(Headers headers, Access access, const ServerOptions& options, bool on_loopback) {
  try {
    check_access({"GET", "/", {}, std::move(headers)}, access, kOpenAi, options, on_loopback);
    return 200;
  } catch (const Error& error) {
    return status_of(error);
  }
}

TEST(Access, BeyondLoopbackTheAdminRoutesNeedTheirOwnKey) {
  EXPECT_EQ(access_status({}, Access::admin, {}, /*on_loopback=*/true), 200);
  EXPECT_EQ(access_status({}, Access::admin, {}, /*on_loopback=*/false), 403);
  const ServerOptions keyed{.api_keys = {"user"}, .admin_keys = {"root"}};
  EXPECT_EQ(access_status({{"authorization", "Bearer user"}}, Access::admin, keyed, false), 401);
  EXPECT_EQ(access_status({{"authorization", "bearer  root"}}, Access::admin, keyed, false), 200);
}

TEST(Access, OnlyAnUnkeyedLoopbackServerJudgesTheHost) {
  const Headers named{{"host", "models.example:8080"}};
  EXPECT_EQ(access_status(named, Access::api, {}, true), 403);
  EXPECT_EQ(access_status(named, Access::api, {}, false), 200);
  EXPECT_EQ(access_status(named, Access::api, {.allowed_hosts = {"Models.example"}}, true), 200);
  for (const char* host : {"localhost:1", "app.localhost", "127.0.0.2:80", "[::1]:8080"}) {
    EXPECT_EQ(access_status({{"host", host}}, Access::api, {}, true), 200) << host;
  }
  EXPECT_EQ(access_status({{"host", "127.0.0.1.example"}}, Access::api, {}, true), 403);
}

TEST(Access, ABrowserMayOfferItsKeyAsASubprotocol) {
  const Headers offer{{"sec-websocket-protocol", "realtime, openai-insecure-api-key.a%2Fb"}};
  EXPECT_EQ(access_status(offer, Access::api, {.api_keys = {"a/b"}}, true), 200);
  EXPECT_EQ(access_status(offer, Access::api, {.api_keys = {"a"}}, true), 401);
}

}  // namespace
}  // namespace quire::server
