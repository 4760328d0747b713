<measCollecFile><measData><managedElement localDn="A"/>
<measInfo measInfoId="cell"><granPeriod duration="PT3600S" endTime="2026-03-03T01:00:00Z"/><measTypes>att</measTypes><measValue measObjLdn="Cell=1"><measResults>1</measResults></measValue></measInfo>
</measData></measCollecFile>
