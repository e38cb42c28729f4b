// lutd, the daemon.
#include "server/daemon.h"

int main(int argc, char** argv) { return lutd::RunDaemon(argc, argv); }
