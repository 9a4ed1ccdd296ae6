#include "server/refused_connections.h"

#include <gtest/gtest.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>

#include "server/limits.h"

namespace quire::server {
namespace {

class RefusedConnectionsTest : public ::testing::Test {
 protected:
  // The client's end of a connection that has just been refused.
  Socket refused_client() {
    Socket client(io_);
    client.connect(acceptor_.local_endpoint());
    refused_.refuse(acceptor_.accept(), "full");
    return client;
  }

  // Each open connection has one read pending, and the loop stops when there is none.
  bool holds_any() {
    io_.restart();
    io_.poll();
    return !io_.stopped();
  }

  // Returns once the server's end has answered with a reset.
  static void write_until_reset(Socket& client) {
    boost::system::error_code failure;
    while (!failure) asio::write(client, asio::buffer("more"), failure);
  }

  asio::io_context io_;
  asio::ip::tcp::acceptor acceptor_{io_, {asio::ip::address_v4::loopback(), 0}};
  RefusedConnections refused_{2};
};

TEST_F(RefusedConnectionsTest, AClientReadsItsReplyToTheEndAndIsHeldUntilItLeaves) {
  Socket client = refused_client();
  asio::write(client, asio::buffer("a request"));
  std::string reply;
  boost::system::error_code end;
  asio::read(client, asio::dynamic_buffer(reply), end);
  EXPECT_EQ(reply, "full");
  EXPECT_EQ(end, asio::error::eof);
  EXPECT_TRUE(holds_any());
  client.close();
  io_.run();
  EXPECT_FALSE(holds_any());
}

TEST_F(RefusedConnectionsTest, AClientThatStaysIsClosedAfterItsTime) {
  const SteadyClock::time_point before = SteadyClock::now();
  const Socket client = refused_client();
  refused_.tick(before + kLingerTime - std::chrono::seconds(1));
  EXPECT_TRUE(holds_any());
  refused_.tick(SteadyClock::now() + kLingerTime);
  EXPECT_FALSE(holds_any());
}

TEST_F(RefusedConnectionsTest, TheOldestMakesRoomAndTheRestStayUntilAllAreClosed) {
  Socket oldest = refused_client();
  const Socket middle = refused_client();
  const Socket newest = refused_client();
  write_until_reset(oldest);
  EXPECT_TRUE(holds_any());
  refused_.close_all();
  EXPECT_FALSE(holds_any());
}

}  // namespace
}  // namespace quire::server
