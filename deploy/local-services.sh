#!/usr/bin/env bash
# Runs Apache Kafka, PostgreSQL, Apicurio Registry, MySQL and MariaDB on loopback for the tests, without Docker.
set -euo pipefail

usage() {
  cat >&2 <<'EOF'
Usage: local-services.sh COMMAND

  start [BROKERS]  create a set of servers (1 broker by default), or start those of it that are down
  start SERVER     start one server again, with its data and its port
  secure           add to the set a Kafka cluster of one broker, kafka0, with TLS, SCRAM and ACLs
  registry         add to the set Apicurio Registry, which keeps its schemas in memory
  sources          add to the set MySQL and MariaDB
  program SERVER   print the path of the program of mysql or mariadb, which it fetches if need be
  kill SERVER      end one server as a crash would, keeping its data
  env              print the variables that point the tests at the set
  stop             end every server of the set and delete its data

SERVER is postgres, registry, mysql, mariadb, kafka1, kafka2, ...

  deploy/local-services.sh start
  deploy/local-services.sh registry
  deploy/local-services.sh sources
  eval "$(deploy/local-services.sh env)"
  go test ./...

LSNFLOW_SERVICES_DIR holds the set's data and logs. Sets in different directories run side by side.
Needs Java 17 or later, Maven, and PostgreSQL's server programs. `sources` needs Debian's mariadb-server-core and
mariadb-client-core, and micromamba, which fetches MySQL from conda-forge.
EOF
  exit 2
}

die() {
  echo "local-services: $*" >&2
  exit 1
}

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
dir=${LSNFLOW_SERVICES_DIR:-/tmp/lsnflow-services-$(id -u)}
[[ $dir == /* ]] || dir=$PWD/$dir
jars=${XDG_CACHE_HOME:-$HOME/.cache}/lsnflow/kafka-$(cksum <"$here/kafka/pom.xml" | cut -d' ' -f1)
apicurio_version=2.3.1.Final
apicurio=${XDG_CACHE_HOME:-$HOME/.cache}/lsnflow/apicurio-$apicurio_version
mysql_version=8.4
mysql=${XDG_CACHE_HOME:-$HOME/.cache}/lsnflow/mysql-$mysql_version
# Lists "name port" for every listener. A directory without it is not a set, and is never deleted.
ports=$dir/lsnflow-ports

port_of() { awk -v name="$1" '$1 == name { print $2 }' "$ports"; }
brokers() { awk '$1 ~ /^kafka[1-9]/ { print $1 }' "$ports"; }
secure_broker() { awk '$1 == "kafka0" { print $1 }' "$ports"; }
registry() { awk '$1 == "registry" { print $1 }' "$ports"; }
sources() { awk '$1 == "mysql" || $1 == "mariadb" { print $1 }' "$ports"; }
listening() { (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }
require_set() {
  [[ -f $ports ]] || die "no servers in $dir; run '$0 start'"
  [[ -O $dir ]] || die "$dir belongs to another user; set LSNFLOW_SERVICES_DIR to a directory of your own"
}
require_server() {
  [[ $1 =~ ^(postgres|registry|mysql|mariadb|kafka[0-9]+)$ && -n $(port_of "$1") ]] ||
    die "no server '$1'; this set has $({ secure_broker && brokers && registry && sources; } | xargs) postgres"
}

secret() { od -An -N16 -tx1 /dev/urandom | tr -d ' \n'; }

# Ports stay below the ephemeral range, so no outgoing connection takes one while its server is down.
assign_port() {
  local port
  while :; do
    port=$((20000 + RANDOM % 12000))
    grep -q " $port\$" "$ports" || listening "$port" || break
  done
  echo "$1 $port" >>"$ports"
}

# Prints the pid of a running server. Pids get reused, so its command line must name this set too.
pid_of() {
  local pid
  pid=$(cat "$dir/$1.pid" 2>/dev/null) || return 1
  [[ $(ps -ww -o args= -p "$pid") == *"$dir/$1/"* ]] && echo "$pid"
}

# Runs a server in a process group of its own, so that it outlives this script and the terminal.
launch() {
  local server=$1
  shift
  set -m
  (cd / && exec nohup "$@") </dev/null >>"$dir/$server.log" 2>&1 &
  echo $! >"$dir/$server.pid"
  disown
  set +m
}

# await SERVER CHECK... waits until CHECK succeeds.
await() {
  local server=$1 deadline=$((SECONDS + 180))
  shift
  until "$@"; do
    sleep 0.3
    if ! pid_of "$server" >/dev/null || ((SECONDS > deadline)); then
      tail -n 20 "$dir/$server.log" >&2
      die "$server did not start; see $dir/$server.log"
    fi
  done
}

# Ends a server with no clean shutdown. PostgreSQL gets SIGQUIT, which also ends its backends and
# leaves crash recovery to the next start.
kill_server() {
  local pid signal=KILL deadline=$((SECONDS + 60))
  if pid=$(pid_of "$1"); then
    [[ $1 != postgres ]] || signal=QUIT
    kill -s "$signal" "$pid"
    while pid_of "$1" >/dev/null || listening "$(port_of "$1")"; do
      ((SECONDS < deadline)) || die "$1 (pid $pid) did not end"
      sleep 0.1
    done
  fi
  rm -f "$dir/$1.pid"
}

# Sets pg_bin, and as_postgres: the prefix that drops root, as which PostgreSQL refuses to run.
find_postgres() {
  local initdb
  initdb=$(command -v initdb || printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1)
  [[ -x $initdb ]] || die "initdb not found; install PostgreSQL's server, or put its bin directory on PATH"
  pg_bin=$(dirname "$(readlink -f "$initdb")")
  as_postgres=(env)
  if ((EUID == 0)); then
    as_postgres=(setpriv --reuid "$(id -u nobody)" --regid "$(id -g nobody)" --clear-groups)
  fi
}

start_postgres() {
  local home=$dir/postgres
  find_postgres
  if [[ ! -f $home/data/PG_VERSION ]]; then
    mkdir -p "$home"
    ((EUID != 0)) || chown nobody "$home"
    "${as_postgres[@]}" test -w "$home" ||
      die "the user nobody, who runs PostgreSQL for root, cannot reach $dir; choose another LSNFLOW_SERVICES_DIR"
    (umask 077 && secret >"$home/password")
    ((EUID != 0)) || chown nobody "$home/password"
    (cd / && "${as_postgres[@]}" "$pg_bin/initdb" --pgdata "$home/data" --username lsnflow \
      --pwfile "$home/password" --auth scram-sha-256 --encoding UTF8 --locale C --no-sync >/dev/null)
  fi
  pid_of postgres >/dev/null ||
    launch postgres "${as_postgres[@]}" "$pg_bin/postgres" -D "$home/data" -p "$(port_of postgres)" \
      -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c max_connections=300
  await postgres "$pg_bin/pg_isready" -q -h 127.0.0.1 -p "$(port_of postgres)" -U lsnflow -d postgres
}

fetch_kafka() {
  [[ ! -d $jars ]] || return 0
  command -v mvn >/dev/null || die "mvn not found; install Maven, which fetches Kafka"
  echo "Fetching Kafka into $jars" >&2
  mkdir -p "$(dirname "$jars")"
  mvn -B -q -f "$here/kafka/pom.xml" -DoutputDirectory="$jars.$$" \
    org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies >&2
  if [[ -d $jars ]]; then rm -r "$jars.$$"; else mv "$jars.$$" "$jars"; fi
}

# Every broker is also a KRaft controller, so three of them survive the loss of any one.
kafka_properties() {
  local id=${1#kafka} voters='' members broker count replicas in_sync
  members=$(brokers)
  ((id > 0)) || members=kafka0
  for broker in $members; do
    voters+=,${broker#kafka}@127.0.0.1:$(port_of "controller${broker#kafka}")
  done
  count=$(wc -w <<<"$members")
  replicas=$((count < 3 ? count : 3))
  in_sync=$((count < 3 ? 1 : 2))
  cat <<EOF
process.roles=broker,controller
node.id=$id
controller.quorum.voters=${voters#,}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:$(port_of "$1"),CONTROLLER://127.0.0.1:$(port_of "controller$id")
log.dirs=$dir/$1/data
auto.create.topics.enable=false
default.replication.factor=$replicas
min.insync.replicas=$in_sync
offsets.topic.num.partitions=3
offsets.topic.replication.factor=$replicas
transaction.state.log.num.partitions=3
transaction.state.log.replication.factor=$replicas
transaction.state.log.min.isr=$in_sync
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
log.cleaner.dedupe.buffer.size=16777216
EOF
}

# Makes kafka0's certificate and its administrator's password, and prints the properties that use them.
# Clients must log in, and get only what an ACL allows. The broker talks to itself without a login, as ANONYMOUS.
secure_properties() {
  local home=$dir/kafka0 password keytool
  (umask 077 && secret >"$home/password")
  password=$(cat "$home/password")
  keytool=(keytool -keystore "$home/keystore.p12" -storepass "$password" -alias broker)
  rm -f "$home/keystore.p12"
  { "${keytool[@]}" -genkeypair -keyalg EC -validity 3650 -dname CN=lsnflow-test -ext san=ip:127.0.0.1 &&
    "${keytool[@]}" -exportcert -rfc -file "$home/ca.pem"; } >>"$dir/kafka0.log" 2>&1 ||
    die "cannot make a certificate; see $dir/kafka0.log"
  cat <<EOF
listeners=SASL_SSL://127.0.0.1:$(port_of kafka0),PLAINTEXT://127.0.0.1:$(port_of internal0),CONTROLLER://127.0.0.1:$(port_of controller0)
listener.security.protocol.map=SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
ssl.keystore.type=PKCS12
ssl.keystore.location=$home/keystore.p12
ssl.keystore.password=$password
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:admin;User:ANONYMOUS
EOF
}

launch_broker() {
  local home=$dir/$1 format=(format --config "$dir/$1/server.properties")
  local java=(java -Xms64m -Xmx512m -XX:+UseSerialGC -cp "$jars/*" -Dorg.slf4j.simpleLogger.showDateTime=true
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS")
  if pid_of "$1" >/dev/null; then return; fi
  command -v java >/dev/null || die "java not found; install Java 17 or later"
  fetch_kafka
  if [[ ! -f $home/data/meta.properties ]]; then
    mkdir -p "$home"
    kafka_properties "$1" >"$home/server.properties"
    if [[ $1 == kafka0 ]]; then
      chmod 700 "$home"
      secure_properties >>"$home/server.properties" # the later line for a property wins
      format+=(--add-scram "SCRAM-SHA-512=[name=admin,password=$(cat "$home/password")]")
    fi
    "${java[@]}" kafka.tools.StorageTool "${format[@]}" \
      --cluster-id "$(cat "$dir/cluster-id")" >>"$dir/$1.log" 2>&1 || die "cannot format $1; see $dir/$1.log"
  fi
  # The log must hold this run alone, since await_broker reads it.
  [[ ! -f $dir/$1.log ]] || mv "$dir/$1.log" "$dir/$1.previous.log"
  launch "$1" "${java[@]}" kafka.Kafka "$home/server.properties"
}

await_broker() { await "$1" grep -qs 'Kafka Server started' "$dir/$1.log"; }

fetch_apicurio() {
  [[ ! -d $apicurio ]] || return 0
  command -v mvn >/dev/null || die "mvn not found; install Maven, which fetches Apicurio Registry"
  echo "Fetching Apicurio Registry into $apicurio" >&2
  mkdir -p "$apicurio.$$"
  (cd "$apicurio.$$" &&
    mvn -B -q org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy -DoutputDirectory=. \
      "-Dartifact=io.apicurio:apicurio-registry-app:$apicurio_version:tar.gz:all" >&2 &&
    tar -xzf ./*.tar.gz && rm ./*.tar.gz)
  if [[ -d $apicurio ]]; then rm -r "$apicurio.$$"; else mv "$apicurio.$$" "$apicurio"; fi
}

launch_registry() {
  if pid_of registry >/dev/null; then return; fi
  command -v java >/dev/null || die "java not found; install Java 17 or later"
  fetch_apicurio
  mkdir -p "$dir/registry"
  : >"$dir/registry.log" # start_server waits for a line of this run
  launch registry java -Xmx400m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 "-Djava.io.tmpdir=$dir/registry/" \
    -Dquarkus.http.host=127.0.0.1 "-Dquarkus.http.port=$(port_of registry)" \
    -jar "$apicurio/apicurio-registry-app-$apicurio_version-runner.jar"
}

fetch_mysql() {
  [[ ! -x $mysql/bin/mysqld ]] || return 0
  command -v micromamba >/dev/null || die "micromamba not found; install it, which fetches MySQL"
  echo "Fetching MySQL into $mysql" >&2
  micromamba create -y -q -p "$mysql" --override-channels -c conda-forge "mysql-server=$mysql_version" >&2
}

program_of() {
  if [[ $1 == mysql ]]; then echo "$mysql/bin/mysqld"; else PATH=$PATH:/usr/sbin command -v mariadbd; fi
}

# Starts mysql or mariadb. Only the user lsnflow, with its password, can log in over TCP.
start_source() {
  local home=$dir/$1 server install
  local options=(--no-defaults "--datadir=$home/data" "--user=$(id -un)" --innodb-buffer-pool-size=64M)
  if pid_of "$1" >/dev/null; then return; fi
  if [[ $1 == mysql ]]; then
    fetch_mysql
    server=("$mysql/bin/mysqld" "${options[@]}" --mysqlx=OFF --performance-schema=OFF --gtid-mode=ON --enforce-gtid-consistency=ON)
    install=("$mysql/bin/mysqld" "${options[@]}" --initialize-insecure)
  else
    server=("$(program_of mariadb)" "${options[@]}" --binlog-format=ROW --gtid-strict-mode) ||
      die "mariadbd not found; install mariadb-server-core and mariadb-client-core"
    install=(mariadb-install-db "${options[@]}" --skip-test-db --skip-name-resolve)
  fi
  if [[ ! -f $home/start.sql ]]; then
    rm -rf "$home"
    mkdir -m 700 "$home"
    "${install[@]}" >>"$dir/$1.log" 2>&1 || die "cannot create the data of $1; see $dir/$1.log"
    secret >"$home/password"
    cat >"$home/start.sql" <<EOF
CREATE USER IF NOT EXISTS lsnflow IDENTIFIED BY '$(cat "$home/password")';
GRANT ALL ON *.* TO lsnflow WITH GRANT OPTION;
EOF
  fi
  : >"$dir/$1.log" # the wait is for a line of this run
  rm -f "$home/socket.lock" # a killed server leaves it
  launch "$1" "${server[@]}" --bind-address=127.0.0.1 "--port=$(port_of "$1")" "--socket=$home/socket" "--init-file=$home/start.sql" \
    --skip-name-resolve --character-set-server=utf8mb4 --max-connections=300 --innodb-flush-log-at-trx-commit=2 \
    --server-id=1 --log-bin=binlog --binlog-row-metadata=FULL --sync-binlog=0 --max-binlog-size=4M
  await "$1" grep -qs 'mysqld: ready for connections\|mariadbd: ready for connections' "$dir/$1.log"
}

create_set() {
  local id
  [[ -z $(ls -A "$dir" 2>/dev/null) ]] || die "$dir holds other files; set LSNFLOW_SERVICES_DIR to a new directory"
  mkdir -p "$dir"
  chmod 711 "$dir"
  : >"$ports"
  assign_port postgres
  for ((id = 1; id <= $1; id++)); do
    assign_port "kafka$id"
    assign_port "controller$id"
  done
  # Kafka wants 16 bytes in URL-safe base64, which 21 hex digits and an A always are.
  echo "$(od -An -N11 -tx1 /dev/urandom | tr -d ' \n' | cut -c1-21)A" >"$dir/cluster-id"
}

start_set() {
  local broker server
  [[ -f $ports ]] || create_set "${1:-1}"
  require_set
  [[ -z $1 || $1 -eq $(brokers | wc -l) ]] || die "the set in $dir has another number of brokers; run '$0 stop' first"
  start_postgres
  for broker in $(brokers); do launch_broker "$broker"; done
  for broker in $(brokers); do await_broker "$broker"; done
  [[ -z $(registry) ]] || start_server registry
  for server in $(sources); do start_source "$server"; done
  echo "Kafka and PostgreSQL are running in $dir" >&2
}

start_server() {
  require_set
  require_server "$1"
  if [[ $1 == postgres ]]; then
    start_postgres
  elif [[ $1 == mysql || $1 == mariadb ]]; then
    start_source "$1"
  elif [[ $1 == registry ]]; then
    launch_registry
    await registry grep -qs 'Listening on' "$dir/registry.log"
  else
    launch_broker "$1"
    await_broker "$1"
  fi
}

start_secure() {
  local listener
  require_set
  for listener in kafka0 internal0 controller0; do
    [[ -n $(port_of $listener) ]] || assign_port $listener
  done
  start_server kafka0
}

add_registry() {
  require_set
  [[ -n $(registry) ]] || assign_port registry
  start_server registry
}

add_sources() {
  local server
  require_set
  for server in mysql mariadb; do
    [[ -n $(port_of $server) ]] || assign_port $server
    start_source $server
  done
}

print_env() {
  local addresses='' broker password prefix server
  require_set
  for broker in $(brokers); do addresses+=,127.0.0.1:$(port_of "$broker"); done
  password=$(cat "$dir/postgres/password")
  echo "export LSNFLOW_TEST_KAFKA_BROKERS='${addresses#,}'"
  echo "export LSNFLOW_TEST_POSTGRES_URL='postgres://lsnflow:$password@127.0.0.1:$(port_of postgres)/postgres?sslmode=disable'"
  [[ -z $(registry) ]] || echo "export LSNFLOW_TEST_REGISTRY_URL='http://127.0.0.1:$(port_of registry)/apis/ccompat/v6'"
  for server in $(sources); do
    prefix=LSNFLOW_TEST_$(tr '[:lower:]' '[:upper:]' <<<"$server")
    echo "export ${prefix}_URL='mysql://lsnflow:$(cat "$dir/$server/password")@127.0.0.1:$(port_of "$server")'"
    echo "export ${prefix}_PROGRAM='$(program_of "$server")'"
  done
  [[ -n $(secure_broker) ]] || return 0
  echo "export LSNFLOW_TEST_SECURE_KAFKA_BROKERS='127.0.0.1:$(port_of kafka0)'"
  echo "export LSNFLOW_TEST_SECURE_KAFKA_CA_FILE='$dir/kafka0/ca.pem'"
  echo "export LSNFLOW_TEST_SECURE_KAFKA_PASSWORD='$(cat "$dir/kafka0/password")'"
}

stop_set() {
  local server
  [[ -f $ports ]] || return 0
  require_set
  for server in $(secure_broker) $(brokers) $(registry) $(sources) postgres; do
    kill_server "$server"
    rm -rf "${dir:?}/$server" "$dir/$server.log" "$dir/$server.previous.log"
  done
  rm -f "$dir/cluster-id" "$ports"
  rmdir "$dir" 2>/dev/null || true
}

(($# <= 2)) || usage
case "${1:-} ${2:-}" in
  'start ' | 'start '[1-9]) start_set "${2:-}" ;;
  'start '[a-z]*) start_server "$2" ;;
  'kill '?*)
    require_set
    require_server "$2"
    kill_server "$2"
    ;;
  'secure ') start_secure ;;
  'registry ') add_registry ;;
  'sources ') add_sources ;;
  'program mysql')
    fetch_mysql
    program_of mysql
    ;;
  'program mariadb') program_of mariadb || die "mariadbd not found; install mariadb-server-core and mariadb-client-core" ;;
  'env ') print_env ;;
  'stop ') stop_set ;;
  *) usage ;;
esac
