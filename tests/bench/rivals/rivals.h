// What users might do without lutd. Each throws if it fails.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "client/load/load.h"
#include "lutd/tensor.h"

namespace grpc {
class Server;
class ServerBuilder;
}  // namespace grpc

namespace lutd::bench {

// On a free port of loopback, which it prints.
std::unique_ptr<grpc::Server> StartServer(grpc::ServerBuilder& builder);

// The servers run until the process is killed. `model` is sync, callback, queues or polled.
void ServeEcho(const std::string& model, uint32_t threads);
std::unique_ptr<load::Requester> ConnectToEcho(const std::string& address);

// Keeps each row under the four bytes of its index.
void FillRedis(int port, const Tensor& table);
std::unique_ptr<load::Requester> ConnectToRedis(int port);

// These two need CUDA, and rows of four bytes. The server speaks lutd's Lookup.
void ServeLaunches(const Tensor& table, uint32_t lookups, uint32_t threads_per_block);
std::unique_ptr<load::Requester> LaunchHere(const Tensor& table, uint32_t lookups,
                                            uint32_t threads_per_block);

}  // namespace lutd::bench
