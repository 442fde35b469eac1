package binlog

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/lsnflow/lsnflow/schema"
)

// Set is a set of transactions: MySQL's GTID set, or MariaDB's last GTID of each domain.
type Set struct{ gtids mysql.GTIDSet }

// ParseSet reads a set as the server prints it.
func (s Server) ParseSet(text string) (Set, error) {
	gtids, err := mysql.ParseGTIDSet(s.flavor(), text)
	if err != nil {
		return Set{}, errors.New("cannot read a set of GTIDs, which may be of the other kind of server")
	}
	return Set{gtids}, nil
}

func (s Set) String() string { return s.gtids.String() }

// Covers reports whether the set has all of another.
func (s Set) Covers(other Set) bool { return s.gtids.Contain(other.gtids) }

// LSN counts the set's transactions, so it is the same on each replica.
func (s Set) LSN() schema.LSN { return Number(s.count()) }

// Number returns the LSN of a count. It is never zero, which stands for none.
func Number(count uint64) (lsn schema.LSN) {
	binary.BigEndian.PutUint64(lsn[:], count)
	return lsn.Next()
}

func (s Set) count() (count uint64) {
	switch gtids := s.gtids.(type) {
	case *mysql.MariadbGTIDSet:
		for _, last := range gtids.Sets {
			count += last.SequenceNumber
		}
	case *mysql.MysqlGTIDSet:
		for _, tags := range *gtids {
			for _, intervals := range tags {
				for _, interval := range intervals {
					count += uint64(interval.Stop - interval.Start)
				}
			}
		}
	}
	return count
}

// gtid names a transaction on either server. Its number is zero for one that MySQL has logged without a name.
type gtid struct {
	number uint64
	origin uuid.UUID
	tag    mysql.Tag
	// domain and server are MariaDB's.
	domain, server uint32
}

func (g gtid) String() string {
	switch {
	case g.origin == uuid.Nil:
		return fmt.Sprintf("%d-%d-%d", g.domain, g.server, g.number)
	case g.tag != mysql.Tag{}:
		return fmt.Sprintf("%s:%s:%d", g.origin, g.tag, g.number)
	}
	return fmt.Sprintf("%s:%d", g.origin, g.number)
}

// gain returns how much a transaction would add to the set's count. That is zero if the set has it, or it has no name.
func (s Set) gain(g gtid) uint64 {
	switch gtids := s.gtids.(type) {
	case *mysql.MariadbGTIDSet:
		if last := gtids.Sets[g.domain]; last != nil {
			return g.number - min(g.number, last.SequenceNumber)
		}
		return g.number
	case *mysql.MysqlGTIDSet:
		one := mysql.IntervalSlice{{Start: int64(g.number), Stop: int64(g.number) + 1}}
		if g.number != 0 && !(*gtids)[g.origin][g.tag].Contain(one) {
			return 1
		}
	}
	return 0
}

func (s Set) add(g gtid) {
	if g.number == 0 {
		return
	}
	switch gtids := s.gtids.(type) {
	case *mysql.MariadbGTIDSet:
		gtids.Sets[g.domain] = &mysql.MariadbGTID{DomainID: g.domain, ServerID: g.server, SequenceNumber: g.number}
	case *mysql.MysqlGTIDSet:
		gtids.AddGTIDWithTag(g.origin, g.tag, int64(g.number))
	}
}

// with returns a new set that has a transaction too.
func (s Set) with(g gtid) Set {
	larger := Set{s.gtids.Clone()}
	larger.add(g)
	return larger
}
