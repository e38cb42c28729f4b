// lutd, the daemon.
#include "server/daemon.h"

int main(int argc, char** argv) { return lutd::server::RunDaemon(argc, argv); }
